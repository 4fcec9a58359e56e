#include "compiler/dialect/nn/tensor_specs.h"
#include "compiler/transforms/passes.h"
#include "compiler/transforms/peel.h"

namespace diecast {

#define GEN_PASS_DEF_MARKSENSITIVELINEARS
#include "TransformPasses.h.inc"

namespace {

using namespace mlir;

// Returns null if there is none.
template <class Op>
Op find_first(func::FuncOp entry) {
  Op first;
  entry.walk([&](Op op) {
    first = op;
    return WalkResult::interrupt();
  });
  return first;
}

// Marks the linears that read the op's result directly, or through a norm or a gate.
void mark_readers(Operation* op) {
  for (Operation* user : op->getUsers()) {
    if (auto linear = dyn_cast<nn::LinearOp>(user)) linear.setSensitive(true);
    if (isa<nn::Rescaling>(user)) mark_readers(user);
  }
}

template <class Op>
void mark_readers_of_first(func::FuncOp entry) {
  const Op first = find_first<Op>(entry);
  if (!first) return;
  auto repeat = first->template getParentOfType<nn::RepeatOp>();
  IRRewriter rewriter(entry);
  if (repeat && repeat.getCount() > 1)
    peel_first_block(repeat, "some of its GEMMs need more than 8 bits", rewriter);
  mark_readers(find_first<Op>(entry));
}

struct MarkSensitiveLinears : impl::MarkSensitiveLinearsBase<MarkSensitiveLinears> {
  void runOnOperation() override {
    const func::FuncOp entry = nn::get_entry(getOperation());
    if (!find_first<nn::RawEmbedding>(entry)) return;
    mark_readers_of_first<nn::RawEmbedding>(entry);
    mark_readers_of_first<nn::AttentionOp>(entry);
    mark_readers_of_first<nn::ActivationOp>(entry);
  }
};

}  // namespace

}  // namespace diecast
