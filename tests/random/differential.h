// Tests one description against the float64 interpreter. Each function returns an error message, or an empty
// string.
#pragma once

#include "compiler/backends/targets.h"
#include "compiler/config/document.h"

namespace diecast {

// Interprets the model after every pass. Names the first pass that changes the result.
std::string check_passes(const Json& description, const Target& target);

// Generates source, without interpreting or building the model.
std::string check_source_generation(const Json& description, const Target& target);

// Builds the model with guard zones, and runs it on one thread and on three. Then builds it as users do, with
// buffers that share memory, and expects the same bits.
std::string check_built_model(const Json& description, const Target& target);

}  // namespace diecast
