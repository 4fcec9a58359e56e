// Decides which values CUDA stores in the GEMMs' operand type.
#pragma once

#include "compiler/dialect/nn/nn.h"

namespace diecast {

// Whether a Performer computes these features in f32 at every precision.
bool requires_f32(nn::FeaturesAttr kind);

// Applies only until storage is assigned, since it would count plan.assign as a use.
nn::TensorType get_cuda_stored_type(mlir::Value value, mlir::Type operand_type);

// Of the value, or of the source of its views. Applies before and after storage is assigned.
int get_stored_element_bytes(mlir::Value value, mlir::Type operand_type);

}  // namespace diecast
