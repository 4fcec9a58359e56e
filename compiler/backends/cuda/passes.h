// The CUDA back end's passes, documented in Passes.td.
#pragma once

#include <mlir/Pass/Pass.h>

#include "compiler/conversion/kernel_library.h"
#include "compiler/dialect/plan/plan.h"

namespace diecast {

#define GEN_PASS_DECL
#include "CudaPasses.h.inc"

// Whether the value has one row per token of the op's result, at a uniform stride.
bool is_matrix(mlir::Value value, nn::Computation op);

}  // namespace diecast
