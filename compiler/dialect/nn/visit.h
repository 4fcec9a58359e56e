// Exhaustive dispatch on the type of a Computation.
#pragma once

#include <llvm/ADT/TypeSwitch.h>

#include "compiler/dialect/nn/nn.h"

namespace diecast::nn {

// Calls visitor(op) with the op's own class. It does not compile unless `visitor` takes every Computation of
// Ops.td.
void visit(Computation op, auto visitor) {
  llvm::TypeSwitch<mlir::Operation*>(op)
      .template Case<
#define GET_OP_LIST
#include "NnOps.cpp.inc"
          >([&]<class Op>(Op typed) {
        if constexpr (Op::template hasTrait<Computation::Trait>()) visitor(typed);
      });
}

}  // namespace diecast::nn
