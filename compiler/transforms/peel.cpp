#include "compiler/transforms/peel.h"

#include <mlir/IR/IRMapping.h>

#include "compiler/dialect/nn/dataflow.h"
#include "compiler/dialect/nn/labels.h"
#include "compiler/support/block_key.h"

namespace diecast {

using namespace mlir;

namespace {

// Clones the body with the weights of `block`, and returns the yielded values. `which` is "first" or "last".
SmallVector<Value> clone_body(OpBuilder& builder, nn::RepeatOp repeat, ValueRange inputs, int64_t block,
                              const std::string& which) {
  IRMapping mapping;
  mapping.map(repeat.getBody()->getArguments(), inputs);
  for (Operation& op : repeat.getBody()->without_terminator()) {
    Operation* copy = builder.clone(op, mapping);
    nn::Purpose purpose = nn::get_purpose(&op);
    purpose.layer = which + " block's " + purpose.layer;
    copy->setLoc(nn::with_label(nn::with_purpose(op.getLoc(), purpose), which + "_" + nn::get_label(&op)));
    if (auto weight = dyn_cast<nn::WeightOp>(copy))
      weight.setKey(format_block_key(weight.getKey().str(), block));
  }
  return llvm::map_to_vector(nn::get_yielded_values(repeat),
                             [&](Value value) { return mapping.lookupOrDefault(value); });
}

void add_remark(nn::RepeatOp repeat, const std::string& sentence) {
  nn::Purpose purpose = nn::get_purpose(repeat);
  purpose.part += (purpose.part.empty() ? "" : " ") + sentence;
  repeat->setLoc(nn::with_purpose(repeat.getLoc(), purpose));
}

}  // namespace

void peel_first_block(nn::RepeatOp repeat, const std::string& reason, RewriterBase& rewriter) {
  rewriter.setInsertionPoint(repeat);
  const SmallVector<Value> results =
      clone_body(rewriter, repeat, repeat.getInputs(), repeat.getFirst(), "first");
  rewriter.modifyOpInPlace(repeat, [&] {
    repeat.getInputsMutable().assign(results);
    add_remark(repeat, "The first is peeled above, since " + reason + ".");
    repeat.setFirst(repeat.getFirst() + 1);
    repeat.setCount(repeat.getCount() - 1);
  });
}

void peel_last_block(nn::RepeatOp repeat, const std::string& reason, RewriterBase& rewriter) {
  const nn::Operands uses(llvm::make_pointer_range(repeat->getUses()));
  const int64_t last_block = repeat.getFirst() + repeat.getCount() - 1;
  rewriter.modifyOpInPlace(repeat, [&] {
    add_remark(repeat, "The last is peeled below, since " + reason + ".");
    repeat.setCount(repeat.getCount() - 1);
  });
  rewriter.setInsertionPointAfter(repeat);
  const SmallVector<Value> results = clone_body(rewriter, repeat, repeat.getResults(), last_block, "last");
  for (OpOperand* use : uses) {
    const Value result = results[cast<OpResult>(use->get()).getResultNumber()];
    rewriter.modifyOpInPlace(use->getOwner(), [&] { use->set(result); });
  }
}

}  // namespace diecast
