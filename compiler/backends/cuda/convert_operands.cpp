#include "compiler/backends/cuda/passes.h"
#include "compiler/dialect/nn/dataflow.h"
#include "compiler/dialect/nn/labels.h"

namespace diecast {

#define GEN_PASS_DEF_CONVERTOPERANDS
#include "CudaPasses.h.inc"

namespace {

using namespace mlir;

// The operands that the op's GEMM streams from global memory.
SmallVector<OpOperand*> get_streamed_operands(Operation* op) {
  if (auto gemm = dyn_cast<nn::GemmOp>(op)) return {&gemm.getInputMutable()};
  if (auto convolution = dyn_cast<nn::ConvolutionOp>(op)) return {&convolution.getInputMutable()};
  if (auto outer = dyn_cast<nn::OuterProductOp>(op))
    return {&outer.getLeftMutable(), &outer.getRightMutable()};
  return {};
}

// Inserts an nn.copy of `value` for `user`. Directly after its producer, the copy can join that one's step.
void insert_copy(Value value, nn::Computation user, ArrayRef<OpOperand*> operands) {
  OpBuilder builder(user);
  auto producer = value.getDefiningOp<nn::Computation>();
  if (producer && producer->getBlock() == user->getBlock()) builder.setInsertionPointAfter(producer);
  const Value copy = nn::CopyOp::create(
      builder, nn::make_part_location(user, nn::get_label(user) + "_input", "conversion to the operand type"),
      value);
  for (OpOperand* operand : operands) {
    if (operand->get() == value) operand->set(copy);
  }
}

struct ConvertOperands : impl::ConvertOperandsBase<ConvertOperands> {
  void runOnOperation() override {
    const KernelLibrary* const kernels = get_kernels(getOperation());
    if (!kernels) return signalPassFailure();
    SmallVector<nn::Computation> ops;
    nn::get_entry(getOperation()).walk([&](nn::Computation op) { ops.push_back(op); });
    for (const nn::Computation op : ops) {
      const SmallVector<OpOperand*> operands = get_streamed_operands(op);
      for (const OpOperand* operand : operands) {
        const Value value = operand->get();
        const Type stored = kernels->get_stored_type(nn::get_source(value).value).getElement();
        const bool has_uniform_stride = !isa<nn::GemmOp>(op) || is_matrix(value, op);
        if (!has_uniform_stride || stored != kernels->get_matrix_element(op))
          insert_copy(value, op, operands);
      }
    }
  }
};

}  // namespace

}  // namespace diecast
