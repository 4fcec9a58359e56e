#include "compiler/backends/cuda/stored_types.h"

#include <llvm/ADT/TypeSwitch.h>

#include "compiler/conversion/views.h"
#include "compiler/dialect/nn/dataflow.h"
#include "runtime/cuda/layout.h"

namespace diecast {

using namespace mlir;

namespace {

// Whether all uses round the value to the operand type, so that storing it rounded is lossless. A gate
// is rounded as well, since its product becomes such an operand.
bool is_only_gemm_operand(Value value) {
  return llvm::all_of(nn::get_uses(value), [&](const nn::Use& use) {
    return llvm::TypeSwitch<Operation*, bool>(use.user())
        .Case([&](nn::LinearOp linear) {
          return use.operand == &linear.getInputMutable() && !linear.getNorm();
        })
        .Case([&](nn::GemmOp gemm) {
          return use.operand == &gemm.getInputMutable() ||
                 (gemm.getGate() && use.operand == &gemm.getGateMutable()[0]);
        })
        .Case([](nn::PerformerContextOp context) { return !requires_f32(context.getKindAttr()); })
        .Case([](nn::PerformerReadOp read) { return !requires_f32(read.getKindAttr()); })
        .Case([&](nn::GivenAttentionOp attention) { return use.operand == &attention.getValueMutable(); })
        .Case([&](nn::OuterProductOp outer) {
          return use.operand == &outer.getLeftMutable() || use.operand == &outer.getRightMutable();
        })
        .Case<nn::MultiHead, nn::ConvolutionOp>([](auto) { return true; })
        .Default(false);
  });
}

// Whether a later softmax pool in the same block has an operand of this shape.
bool has_shape_of_later_pool(Value value) {
  Operation* op = value.getDefiningOp();
  if (auto step = op->getParentOfType<nn::StepOp>()) op = step;
  bool found = false;
  while ((op = op->getNextNode()) != nullptr) {
    if (isa<nn::RepeatOp>(op)) continue;
    op->walk([&](nn::SoftmaxPoolOp pool) {
      found |= nn::have_same_shapes(value.getType(), pool.getInput().getType());
    });
  }
  return found;
}

// Tensors that still have a softmax pool's axis account for nearly all memory traffic and scratch, so they
// are stored in the operand type if their users allow it.
bool feeds_softmax_pool(Value value) {
  const auto takes_any_type = [](const nn::Use& use) {
    return isa<nn::Computation>(use.user()) && !isa<nn::MultiHead, nn::GemmOp>(use.user());
  };
  return llvm::all_of(nn::get_uses(value), takes_any_type) && has_shape_of_later_pool(value);
}

// Excludes inputs, weights, loop-carried values, moments, and results that a kernel accumulates in memory.
bool can_round(Value value, Type operand_type) {
  if (!value.getDefiningOp<nn::Computation>() || value.getDefiningOp<nn::MomentsOp>()) return false;
  if (auto attention = value.getDefiningOp<nn::AttentionOp>()) {
    const auto head_width = static_cast<int>(attention.getType().width() / attention.getHeads());
    return attention.getTie() ||
           cuda::fits_registers(head_width, get_stored_element_bytes(attention.getQuery(), operand_type));
  }
  auto gemm = value.getDefiningOp<nn::GemmOp>();
  return !gemm || !gemm.getResidual();
}

}  // namespace

bool requires_f32(nn::FeaturesAttr kind) { return cuda::needs_float_projection(kind.to_runtime()); }

nn::TensorType get_cuda_stored_type(Value value, Type operand_type) {
  const nn::TensorType type = nn::get_type(value);
  if (auto context = value.getDefiningOp<nn::PerformerContextOp>()) {
    const nn::TensorType projection = context.getProjection().getType();
    const int floats =
        cuda::get_context_floats(static_cast<int>(projection.width()), static_cast<int>(projection.size(0)));
    return type.with_width(context.getHeads() * floats);
  }
  const bool is_reduced_precision =
      can_round(value, operand_type) && (is_only_gemm_operand(value) || feeds_softmax_pool(value));
  return is_reduced_precision ? type.with_element(operand_type) : type;
}

int get_stored_element_bytes(Value value, Type operand_type) {
  const Value source = nn::get_source(value).value;
  plan::AssignOp assignment = get_assignment(source);
  return static_cast<int>(plan::element_bytes(assignment ? assignment.getMemory().getType()
                                                         : get_cuda_stored_type(source, operand_type)));
}

}  // namespace diecast
