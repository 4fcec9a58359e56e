#include "compiler/dialect/nn/dataflow.h"
#include "compiler/transforms/passes.h"
#include "compiler/transforms/rewrite.h"

namespace diecast {

#define GEN_PASS_DEF_FOLDSCALES
#include "TransformPasses.h.inc"

namespace {

using namespace mlir;

// Folds a constant scale into the weights of the linear that produces its operand:
//
//   %y = nn.linear %x by %w plus %b     ->     %z = nn.linear %x by (%w * %s) plus (%b * %s)
//   %z = nn.multiply %y, %s
LogicalResult fold_scale(nn::MultiplyOp multiply, PatternRewriter& rewriter) {
  auto linear = multiply.getLeft().getDefiningOp<nn::LinearOp>();
  if (!linear || !linear->hasOneUse() || linear.getActivation() ||
      linear->getBlock() != multiply->getBlock()) {
    return rewriter.notifyMatchFailure(
        multiply, "lhs is not a single-use linear without an activation, in the same block");
  }
  const Value scale = multiply.getRight();
  if (nn::get_type(scale).rank() != 1 || !nn::is_constant(scale) ||
      !llvm::all_of(linear.getEpilogueTerms(), nn::is_constant)) {
    return rewriter.notifyMatchFailure(multiply, "the scale or a bias is not a constant vector");
  }

  const auto scale_operand = [&](OpOperand& weights, Value factor) {
    weights.set(nn::MultiplyOp::create(rewriter, weights.get().getLoc(), weights.get(), factor));
  };
  const nn::TensorType column =
      nn::get_f32_tensor_type(rewriter.getContext(), {nn::get_type(scale).width(), 1});
  rewriter.modifyOpInPlace(linear, [&] {
    scale_operand(linear.getMatrixMutable(), nn::ReshapeOp::create(rewriter, scale.getLoc(), column, scale));
    for (OpOperand& epilogue_term : linear.getEpilogueTermsMutable()) scale_operand(epilogue_term, scale);
    linear.getResult().setType(multiply.getType());
  });
  rewriter.moveOpBefore(linear, multiply);
  rewriter.replaceOp(multiply, linear);
  return success();
}

// In the outer product of a tensor with itself, pair (j, i) is the transpose of pair (i, j). That still holds
// after the norm once its scale and bias are folded into the matrix.
LogicalResult mark_symmetric_outer_product(nn::OuterProductOp outer, PatternRewriter& rewriter) {
  if (outer.getSymmetric() || outer.getLeft() != outer.getRight() || outer.getLeft().getType().width() == 1)
    return rewriter.notifyMatchFailure(outer,
                                       "the operands differ, have width 1, or are already marked symmetric");
  rewriter.modifyOpInPlace(outer, [&] {
    outer.setSymmetric(true);
    if (outer.getNorm().empty()) return;
    const Value matrix = outer.getMatrix(), scale = outer.getNorm()[0], bias = outer.getNorm()[1];
    const auto uniform = [&](Value like, double value) -> Value {
      return nn::ProgressionOp::create(rewriter, like.getLoc(), nn::get_type(like), value, /*step=*/0.0,
                                       /*geometric=*/false);
    };
    outer.getMatrixMutable().set(nn::MultiplyOp::create(rewriter, matrix.getLoc(), matrix, scale));
    outer.getBiasMutable().set(
        nn::LinearOp::create(rewriter, outer.getBias().getLoc(), bias, matrix, ValueRange{outer.getBias()}));
    outer.getNormMutable().assign({uniform(scale, 1), uniform(bias, 0)});
  });
  return success();
}

struct FoldScales : impl::FoldScalesBase<FoldScales> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(fold_scale);
    patterns.add(mark_symmetric_outer_product);
    if (failed(rewrite(getOperation(), std::move(patterns)))) signalPassFailure();
  }
};

}  // namespace

}  // namespace diecast
