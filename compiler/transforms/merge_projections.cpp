#include "compiler/dialect/nn/dataflow.h"
#include "compiler/dialect/nn/labels.h"
#include "compiler/transforms/passes.h"
#include "compiler/transforms/rewrite.h"

namespace diecast {

#define GEN_PASS_DEF_MERGEPROJECTIONS
#include "TransformPasses.h.inc"

namespace {

using namespace mlir;

// Moves the ops that define the weight `value` to the start of `block`.
void hoist_to_block_start(Value value, Block* block) {
  Operation* op = value.getDefiningOp();
  if (op->getBlock() != block) return;
  op->moveBefore(&block->front());
  for (const Value operand : op->getOperands()) hoist_to_block_start(operand, block);
}

// The labels row_q and row_k merge to row_qk, and the purposes are concatenated.
Location merge_locations(ArrayRef<nn::LinearOp> linears) {
  std::string label = nn::get_label(linears.front());
  for (const nn::LinearOp linear : linears.drop_front()) label += nn::get_label(linear).back();
  const auto parts =
      llvm::map_to_vector(linears, [](nn::LinearOp linear) { return nn::get_purpose(linear).part; });
  return nn::make_part_location(linears.front(), label, nn::join_phrases(parts));
}

void merge(ArrayRef<nn::LinearOp> linears, PatternRewriter& rewriter) {
  nn::LinearOp first = linears.front();
  rewriter.setInsertionPoint(first);
  const Location location = merge_locations(linears);
  const auto stacked = [&](ArrayRef<Value> parts) {
    for (const Value part : parts) hoist_to_block_start(part, first->getBlock());
    return nn::ConcatOp::create(rewriter, location, parts, /*axis=*/0, /*axis_name=*/"");
  };
  SmallVector<Value> matrices, biases;
  for (nn::LinearOp linear : linears) {
    matrices.push_back(linear.getMatrix());
    llvm::append_range(biases, linear.getEpilogueTerms());
  }
  const Value matrix = stacked(matrices);
  SmallVector<Value> epilogue_terms;
  if (!biases.empty()) {
    nn::ConcatOp bias = stacked(biases);
    bias->setLoc(nn::with_label(location, nn::get_label(bias) + "_bias"));
    epilogue_terms.push_back(bias);
  }
  auto merged = nn::LinearOp::create(rewriter, location, first.getInput(), matrix, epilogue_terms);

  const int features = merged.getType().rank() - 1;
  const int64_t width = first.getType().width();
  SmallVector<Value> slices;
  for (nn::LinearOp linear : linears) {
    slices.push_back(
        nn::SliceOp::create(rewriter, linear.getLoc(), merged, features, std::ssize(slices) * width, width));
  }
  for (const auto [linear, slice] : llvm::zip(linears, slices)) rewriter.replaceOp(linear, slice);
}

class MergeSiblings : public OpRewritePattern<nn::LinearOp> {
 public:
  MergeSiblings(Operation* root, bool late_queries)
      : OpRewritePattern(root->getContext()), late_queries_(late_queries) {
    root->walk([&](nn::LinearOp linear) { program_order_.try_emplace(linear, program_order_.size()); });
  }

  LogicalResult matchAndRewrite(nn::LinearOp linear, PatternRewriter& rewriter) const override {
    if (!is_projection(linear)) return rewriter.notifyMatchFailure(linear, "not an attention projection");
    SmallVector<nn::LinearOp> siblings;
    for (OpOperand& use : linear.getInput().getUses()) {
      auto other = dyn_cast<nn::LinearOp>(use.getOwner());
      if (other && &use == &other.getInputMutable() && is_projection(other) && are_mergeable(linear, other)) {
        siblings.push_back(other);
      }
    }
    if (siblings.size() < 2)
      return rewriter.notifyMatchFailure(linear, "no other projection has the same input and width");
    llvm::sort(siblings, [&](nn::LinearOp a, nn::LinearOp b) {
      return program_order_.lookup(a) < program_order_.lookup(b);
    });
    merge(siblings, rewriter);
    return success();
  }

 private:
  // Slices of equal width have the same alignment, which kernels may rely on.
  static bool are_mergeable(nn::LinearOp a, nn::LinearOp b) {
    return a->getBlock() == b->getBlock() && a.getEpilogueTerms().size() == b.getEpilogueTerms().size() &&
           a.getType().width() == b.getType().width();
  }

  // Other linears gain more from a fused epilogue.
  bool is_projection(nn::LinearOp linear) const {
    const auto is_bias = [](Value epilogue_term) {
      return nn::get_type(epilogue_term).rank() == 1 && nn::is_constant(epilogue_term);
    };
    const auto attends = [&](Operation* user) {
      // These two are in different steps, so merging would keep all projections live at once.
      if (!isa<nn::MultiHead>(user) || isa<nn::TiedMapOp, nn::GivenAttentionOp>(user)) return false;
      const nn::AccessPattern pattern = cast<nn::Computation>(user).get_access_pattern();
      const bool is_token_local = !pattern.spans_rows() && !pattern.across();
      return !(late_queries_ && is_token_local);
    };
    return !linear.getActivation() && !linear.getNorm() && linear.getEpilogueTerms().size() <= 1 &&
           llvm::all_of(linear.getEpilogueTerms(), is_bias) && llvm::all_of(linear->getUsers(), attends);
  }

  bool late_queries_;
  // isBeforeInBlock() would renumber the whole block after each rewrite.
  DenseMap<Operation*, unsigned> program_order_;
};

struct MergeProjections : impl::MergeProjectionsBase<MergeProjections> {
  using MergeProjectionsBase::MergeProjectionsBase;

  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add<MergeSiblings>(getOperation(), late_queries);
    if (failed(rewrite(getOperation(), std::move(patterns)))) signalPassFailure();
  }
};

}  // namespace

}  // namespace diecast
