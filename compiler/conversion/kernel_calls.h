// Lowers one nn op to kernel calls.
#pragma once

#include "compiler/conversion/kernel_library.h"
#include "compiler/conversion/views.h"

namespace diecast {

// `memory` is as for Views.
void call_kernels(mlir::OpBuilder& builder, nn::Computation op, const TaskContext& context,
                  const mlir::IRMapping& memory, const KernelLibrary& kernels);

}  // namespace diecast
