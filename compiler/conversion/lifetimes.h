// Liveness of values whose ops are grouped into steps.
#pragma once

#include "compiler/dialect/nn/dataflow.h"

namespace diecast {

// Whether all uses of a computation's result are within its step, or within its chunk loop. A step without
// chunk loops counts as one.
bool stays_in_step(mlir::Value result);
bool stays_in_chunk_loop(mlir::Value result);

// Whether the operand's owner, considered by itself, may overwrite the operand with `result`.
bool may_update_in_place(mlir::OpOperand& operand, mlir::OpResult result);

class Lifetimes {
 public:
  explicit Lifetimes(mlir::func::FuncOp entry);

  // Whether `old` is dead once the write of `result` begins.
  bool ends_at(mlir::Value old, mlir::OpResult result) const;

 private:
  // The execution order of ops. A repeat precedes its body, and yielded or returned values are used last.
  int get_time(mlir::Operation* op) const { return times_.lookup_or(op, INT_MAX); }

  llvm::DenseMap<mlir::Operation*, int> times_;
};

}  // namespace diecast
