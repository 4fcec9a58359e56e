// Use-def and def-use queries that look through views and through the groups that yield a value.
#pragma once

#include "compiler/dialect/nn/nn.h"

namespace diecast::nn {

// Whether the value depends only on weights.
bool is_constant(mlir::Value value);

// For a group's result, the value that the group yields. Any other value is returned unchanged.
mlir::Value look_through_groups(mlir::Value value);

// The value itself, or the source of its chain of views.
struct Source {
  mlir::Value value;
  bool moved = false;  // a view in the chain changes token indices
};
Source get_source(mlir::Value value);

// A use by an op that is neither a view nor a group's terminator.
struct Use {
  mlir::OpOperand* operand;
  bool moved;  // a view in the chain changes token indices

  mlir::Operation* user() const { return operand->getOwner(); }
};
llvm::SmallVector<Use> get_uses(mlir::Value value);

inline mlir::Operation::operand_range get_yielded_values(mlir::Operation* op) {
  return op->getRegion(0).front().getTerminator()->getOperands();
}

// The axis of the enclosing online reduction, of which the op sees one index at a time.
std::optional<int> get_online_axis(mlir::Operation* op);

// Within its online reduction, a reduction op takes one sequence at a time.
inline AccessPattern get_task_access_pattern(Computation op, std::optional<int> online_axis) {
  return online_axis ? op.get_access_pattern().elementwise(*online_axis) : op.get_access_pattern();
}

// The op that it yields.
OnlineReducible get_reduction(OnlineReductionOp online_reduction);

}  // namespace diecast::nn
