#include "compiler/backends/cuda/passes.h"
#include "compiler/dialect/nn/labels.h"
#include "compiler/transforms/rewrite.h"

namespace diecast {

#define GEN_PASS_DEF_FUSEPOSITIONS
#include "CudaPasses.h.inc"

namespace {

using namespace mlir;

//   %x = nn.concat %class_token, %patches     ->     %y = nn.concat %class_token, %patches plus %positions
//   %y = nn.add %x, %positions
LogicalResult fuse_into_concat(nn::AddOp sum, PatternRewriter& rewriter) {
  auto concat = sum.getTerms().front().getDefiningOp<nn::ConcatOp>();
  const Value positions = sum.getTerms().back();
  if (sum.getTerms().size() != 2 || !concat || !concat.joins_tokens() || concat.getPositions())
    return rewriter.notifyMatchFailure(sum, "not the sum of a concatenation of tokens and one more term");
  if (!concat->hasOneUse() || concat->getBlock() != sum->getBlock() ||
      !nn::have_same_shapes(concat.getType(), sum.getType()))
    return rewriter.notifyMatchFailure(sum, "the concatenation is also needed by itself, or is broadcast");
  const nn::TensorType table = nn::get_type(positions), tokens = concat.getType();
  if (!positions.getDefiningOp<nn::ParamOp>() || table.rank() != tokens.rank() ||
      table.size(concat.getAxis()) != tokens.size(concat.getAxis()) || table.width() != tokens.width())
    return rewriter.notifyMatchFailure(sum, "the other term is not a table with a row for each token");

  nn::Purpose purpose = nn::get_purpose(concat);
  purpose.layer = nn::join_phrases({purpose.layer, nn::get_purpose(sum).layer});
  rewriter.modifyOpInPlace(concat, [&] {
    concat.getPositionsMutable().assign(positions);
    concat->setLoc(nn::with_purpose(concat.getLoc(), purpose));
  });
  replace_with_producer(sum, concat, rewriter);
  return success();
}

struct FusePositions : impl::FusePositionsBase<FusePositions> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(fuse_into_concat);
    if (failed(rewrite(getOperation(), std::move(patterns)))) signalPassFailure();
  }
};

}  // namespace

}  // namespace diecast
