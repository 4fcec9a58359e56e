// Reference semantics of each kernel of the plan dialect.
#pragma once

#include "compiler/dialect/plan/plan.h"
#include "compiler/reference/strided.h"

namespace diecast {

// Resolves a kernel's operands in the current task.
struct KernelOperands {
  llvm::function_ref<Strided(mlir::Value rows_or_param)> memory;
  llvm::function_ref<Range(mlir::Value subscript)> range;  // an index is a range of length 1
};

// Loads the kernel's views into arrays, applies the reference function of its nn op, and stores the result.
void interpret_kernel(plan::Kernel kernel, const KernelOperands& operands);

}  // namespace diecast
