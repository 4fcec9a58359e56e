// The plan dialect.
#pragma once

#include "compiler/dialect/nn/tensor_specs.h"

// clang-format off
#define GET_ATTRDEF_CLASSES
#include "PlanAttrs.h.inc"
#include "PlanDialect.h.inc"
#include "PlanEnums.h.inc"
#define GET_TYPEDEF_CLASSES
#include "PlanTypes.h.inc"
#define GET_OP_CLASSES
#include "PlanOps.h.inc"
#include "PlanInterfaces.h.inc"
#define GET_OP_CLASSES
#include "PlanKernels.h.inc"
// clang-format on

namespace diecast::plan {

// Of the module that is or contains `op`. Null until attach-target has run.
TargetAttr get_target(mlir::Operation* op);

// Null while the model is still in the nn dialect.
ProgramOp get_program(mlir::ModuleOp model);

inline int64_t element_bytes(nn::TensorType memory) {
  return memory.getElement().getIntOrFloatBitWidth() / 8;
}
// With every dynamic dimension at its bound.
inline int64_t get_bytes(nn::TensorType memory) { return memory.elements() * element_bytes(memory); }

// A program's buffers are in the workspace, and a step's are in its scratch.
llvm::SmallVector<BufferOp> get_buffers(mlir::Operation* program_or_step);

// See Adapters in Ops.td.
inline bool is_adapter(mlir::Value value) {
  return mlir::isa_and_nonnull<NormedOp, RotaryOp, RelativePositionsOp>(value.getDefiningOp());
}

// Of rows, or of a parameter.
int64_t get_width(mlir::Value value);

struct KernelState : mlir::SideEffects::Resource::Base<KernelState> {
  llvm::StringRef getName() final { return "KernelState"; }
};

// A buffer that a kernel reads or writes, as its memory effects declare.
struct Access {
  mlir::Value memory;
  ViewOp view;    // null for a packed parameter
  bool is_state;  // see KernelState
  bool is_write = false;
};
// The accesses of a kernel, or of all kernels within an op.
llvm::SmallVector<Access> get_accesses(mlir::Operation* op);

// A one-sentence summary of its kernels.
std::string describe_kernels(StepOp step);

}  // namespace diecast::plan
