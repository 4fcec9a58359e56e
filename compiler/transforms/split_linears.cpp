#include "compiler/dialect/nn/labels.h"
#include "compiler/dialect/nn/nn.h"
#include "compiler/transforms/passes.h"
#include "compiler/transforms/rewrite.h"

namespace diecast {

#define GEN_PASS_DEF_SPLITLINEARS
#include "TransformPasses.h.inc"

namespace {

using namespace mlir;

// A narrower operand costs less inside the GEMM than its result would as an extra residual.
constexpr int64_t kMinSplitWidth = 16;

// The operands of the feature concatenation that defines `value`, if that has no other use.
SmallVector<Value> get_concat_operands(Value value) {
  auto concat = value.getDefiningOp<nn::ConcatOp>();
  if (!concat || concat.joins_tokens() || !concat->hasOneUse()) return {value};
  SmallVector<Value> parts;
  for (const Value part : concat.getParts()) parts.append(get_concat_operands(part));
  return parts;
}

LogicalResult split_linear(nn::LinearOp linear, PatternRewriter& rewriter) {
  const auto should_split = [&](Value part) {
    const nn::TensorType type = nn::get_type(part);
    return type.width() >= kMinSplitWidth && !nn::have_same_extents(type.tokens(), linear.getType().tokens());
  };
  const SmallVector<Value> parts = get_concat_operands(linear.getInput());
  if (llvm::none_of(parts, should_split))
    return rewriter.notifyMatchFailure(
        linear, "the input has no concatenated part of sufficient width that broadcasts");

  const Location shared =
      nn::make_part_location(linear, nn::get_label(linear) + "_shared", "broadcast features");
  SmallVector<Value> terms, others, other_columns;
  int64_t first = 0;
  for (const Value part : parts) {
    const int64_t width = nn::get_type(part).width();
    const Value columns = nn::SliceOp::create(rewriter, should_split(part) ? shared : linear.getLoc(),
                                              linear.getMatrix(), 1, first, width);
    first += width;
    if (should_split(part)) {
      terms.push_back(nn::LinearOp::create(rewriter, shared, part, columns, ValueRange()));
    } else {
      others.push_back(part);
      other_columns.push_back(columns);
    }
  }
  if (!others.empty()) {
    const int features = linear.getType().rank() - 1;
    const Value input =
        others.size() == 1 ? others[0]
                           : nn::ConcatOp::create(rewriter, linear.getInput().getLoc(), others, features, "");
    const Value matrix = nn::ConcatOp::create(rewriter, linear.getLoc(), other_columns, 1, "");
    terms.insert(terms.begin(), nn::LinearOp::create(rewriter, linear.getLoc(), input, matrix, ValueRange()));
  }
  llvm::append_range(terms, linear.getEpilogueTerms());
  auto sum = nn::AddOp::create(rewriter, linear.getLoc(), terms);
  sum.getResult().setType(linear.getType());  // keeps the axis names
  rewriter.replaceOp(linear, sum);
  return success();
}

struct SplitLinears : impl::SplitLinearsBase<SplitLinears> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(split_linear);
    if (failed(rewrite(getOperation(), std::move(patterns)))) signalPassFailure();
  }
};

}  // namespace

}  // namespace diecast
