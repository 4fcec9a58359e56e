// The ops of the nn dialect, and their interfaces.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/Interfaces/InferTypeOpInterface.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include <expected>

#include "compiler/dialect/nn/access_pattern.h"

namespace diecast::nn {

// A result type, or the error message for operands that have none.
using InferredType = std::expected<TensorType, std::string>;
using Operands = llvm::SmallVector<mlir::OpOperand*>;

}  // namespace diecast::nn

// clang-format off
#include "NnInterfaces.h.inc"
#define GET_OP_CLASSES
#include "NnOps.h.inc"
// clang-format on
