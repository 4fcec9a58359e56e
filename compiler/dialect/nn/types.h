// The nn dialect's types and attributes.
#pragma once

#include <mlir/IR/Builders.h>
#include <mlir/IR/Dialect.h>

#include "runtime/ops.h"

// clang-format off
#include "NnEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "NnAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "NnTypes.h.inc"
#include "NnDialect.h.inc"
// clang-format on

namespace diecast::nn {

using Axes = llvm::SmallVector<AxisAttr>;

inline TensorType get_type(mlir::Value value) { return mlir::cast<TensorType>(value.getType()); }
AxisAttr get_fixed_axis(mlir::MLIRContext* context, int64_t size, llvm::StringRef name = "");
TensorType get_f32_tensor_type(llvm::ArrayRef<AxisAttr> axes);
TensorType get_f32_tensor_type(mlir::MLIRContext* context, llvm::ArrayRef<int64_t> sizes);

// These ignore the names of static axes, which are only documentation.
bool have_same_extents(llvm::ArrayRef<AxisAttr> a, llvm::ArrayRef<AxisAttr> b);
bool have_same_shapes(mlir::TypeRange a, mlir::TypeRange b);

// "[batch 2, residues <= 400, 64]"
std::string format_shape(llvm::ArrayRef<AxisAttr> axes);

}  // namespace diecast::nn
