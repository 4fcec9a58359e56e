// The target-independent nn transforms, documented in Passes.td.
#pragma once

#include <mlir/Pass/Pass.h>

namespace diecast {

#define GEN_PASS_DECL
#include "TransformPasses.h.inc"

}  // namespace diecast
