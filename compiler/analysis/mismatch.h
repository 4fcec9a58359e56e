// Finds the first step at which generated code diverges from the interpreter.
#pragma once

#include "compiler/host/executable.h"

namespace diecast {

// A sentence that names the first step after which memory differs from the interpreter's by more
// than the target's tolerance. The compilation must be a checked one, for a target with observable steps.
std::string find_first_mismatch(const Compilation& compilation, Executable executable,
                                const WeightSource& weights, const Batch& batch);

}  // namespace diecast
