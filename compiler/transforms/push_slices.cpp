#include <fmt/format.h>

#include "compiler/dialect/nn/labels.h"
#include "compiler/transforms/passes.h"
#include "compiler/transforms/peel.h"
#include "compiler/transforms/rewrite.h"

namespace diecast {

#define GEN_PASS_DEF_PUSHSLICES
#include "TransformPasses.h.inc"

namespace {

using namespace mlir;

SmallVector<nn::SliceOp> get_token_slices(Value value) {
  SmallVector<nn::SliceOp> slices;
  for (Operation* user : value.getUsers()) {
    auto slice = dyn_cast<nn::SliceOp>(user);
    if (slice && slice.moves_tokens()) slices.push_back(slice);
  }
  return slices;
}

// Whether all of its users are identical token slices.
bool is_only_sliced(Value value) {
  SmallVector<nn::SliceOp> slices = get_token_slices(value);
  const auto is_like_first = [&](nn::SliceOp slice) {
    return slice.getProperties() == slices.front().getProperties();
  };
  return !slices.empty() && value.hasNUses(slices.size()) && llvm::all_of(slices, is_like_first);
}

// Adds the slice to the op's purpose, which explains its row count in the generated code.
Location for_slice(Operation* op, nn::SliceOp slice) {
  nn::Purpose purpose = nn::get_purpose(op);
  if (purpose.part.empty() || purpose.part.ends_with(" alone")) return op->getLoc();
  const int64_t last = slice.getFirst() + slice.getCount() - 1;
  purpose.part += slice.getCount() == 1 ? fmt::format(" for token {} only", last)
                                        : fmt::format(" for tokens {} to {} only", slice.getFirst(), last);
  return nn::with_purpose(op->getLoc(), purpose);
}

// Replaces identical slices with a clone of `op` that computes only their tokens.
LogicalResult compute_slice(nn::Computation op, ArrayRef<nn::SliceOp> slices, PatternRewriter& rewriter) {
  nn::SliceOp slice = slices.front();
  const nn::Operands operands = op.get_operands_to_slice(slice.getAxis());
  if (operands.empty())
    return rewriter.notifyMatchFailure(op, "a slice along this axis does not commute with the op");

  Operation* copy = op->clone();
  for (OpOperand* operand : operands) {
    const Value unsliced = operand->get();
    copy->setOperand(operand->getOperandNumber(),
                     nn::SliceOp::create(rewriter, unsliced.getLoc(), unsliced, slice.getAxis(),
                                         slice.getFirst(), slice.getCount()));
  }
  copy->getResult(0).setType(slice.getType());
  if (!isa<nn::AddOp>(op)) copy->setLoc(for_slice(op, slice));  // an add is labelled after its operand
  rewriter.insert(copy);
  for (const nn::SliceOp replaced : slices) rewriter.replaceOp(replaced, copy);
  return success();
}

struct SliceOperands : OpInterfaceRewritePattern<nn::Computation> {
  using OpInterfaceRewritePattern::OpInterfaceRewritePattern;

  LogicalResult matchAndRewrite(nn::Computation op, PatternRewriter& rewriter) const override {
    if (!is_only_sliced(op.result()))
      return rewriter.notifyMatchFailure(op, "the users are not identical token slices");
    return compute_slice(op, get_token_slices(op.result()), rewriter);
  }
};

// A norm is cheap, and duplicating it for a slice lets both fuse into the prologues of linears.
struct RepeatNormForSlice : OpRewritePattern<nn::NormalizeOp> {
  explicit RepeatNormForSlice(MLIRContext* context) : OpRewritePattern(context, /*benefit=*/2) {}

  LogicalResult matchAndRewrite(nn::NormalizeOp norm, PatternRewriter& rewriter) const override {
    bool changed = false;
    for (const nn::SliceOp slice : get_token_slices(norm))
      changed |= succeeded(compute_slice(norm, slice, rewriter));
    return success(changed);
  }
};

// At most one block is peeled from each repeat, so that the code size is independent of the depth.
class PeelForSlice : public OpRewritePattern<nn::RepeatOp> {
 public:
  PeelForSlice(MLIRContext* context, DenseSet<Operation*>& peeled)
      : OpRewritePattern(context), peeled_(peeled) {}

  LogicalResult matchAndRewrite(nn::RepeatOp repeat, PatternRewriter& rewriter) const override {
    if (repeat.getCount() < 2 || peeled_.contains(repeat) ||
        llvm::none_of(repeat.getResults(), is_only_sliced)) {
      return rewriter.notifyMatchFailure(repeat,
                                         "fewer than 2 blocks, already peeled, or no result is only sliced");
    }
    peeled_.insert(repeat);
    peel_last_block(repeat, "only some of its tokens are needed", rewriter);
    return success();
  }

 private:
  DenseSet<Operation*>& peeled_;
};

struct PushSlices : impl::PushSlicesBase<PushSlices> {
  void runOnOperation() override {
    DenseSet<Operation*> peeled;
    RewritePatternSet patterns(&getContext());
    patterns.add<SliceOperands, RepeatNormForSlice>(&getContext());
    patterns.add<PeelForSlice>(&getContext(), peeled);
    if (failed(rewrite(getOperation(), std::move(patterns), Direction::kBottomUp))) signalPassFailure();
  }
};

}  // namespace

}  // namespace diecast
