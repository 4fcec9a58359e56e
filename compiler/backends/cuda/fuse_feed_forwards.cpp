#include "compiler/backends/cuda/passes.h"
#include "compiler/transforms/rewrite.h"
#include "runtime/cuda/layout.h"

namespace diecast {

#define GEN_PASS_DEF_FUSEFEEDFORWARDS
#include "CudaPasses.h.inc"

namespace {

using namespace mlir;

plan::LinearOp find_preceding_linear(Operation* op) {
  do {
    op = op->getPrevNode();
  } while (op && !isa<plan::Kernel>(op));
  return dyn_cast_if_present<plan::LinearOp>(op);
}

// Whether `down` reads the entire output of `up`, from scratch that no other kernel accesses.
bool have_private_buffer(plan::LinearOp up, plan::LinearOp down) {
  auto written = up.getOut().getDefiningOp<plan::ViewOp>();
  auto read = down.getInput().getDefiningOp<plan::ViewOp>();
  auto hidden = written.getMemory().getDefiningOp<plan::BufferOp>();
  return read && hidden && hidden.is_scratch() && read.getMemory() == hidden.getResult() &&
         hidden.getResult().hasNUses(2) && read.getWidth() == written.getWidth();
}

LogicalResult fuse_feed_forward(plan::LinearOp down, PatternRewriter& rewriter) {
  plan::LinearOp up = find_preceding_linear(down);
  if (!up || !up.getActivation() || up.getEpilogueTerms().size() != 1 || down.getActivation())
    return rewriter.notifyMatchFailure(
        down, "not preceded by a linear with a bias and an activation, or has an activation itself");
  const auto fits_registers = [&](Value rows) {
    return cuda::fits_registers(static_cast<int>(plan::get_width(rows)),
                                static_cast<int>(plan::element_bytes(up.getMatrix().getType())));
  };
  if (!have_private_buffer(up, down) || !fits_registers(up.getInput()) || !fits_registers(down.getOut()))
    return rewriter.notifyMatchFailure(
        down, "the hidden buffer has other uses, or the rows do not fit in registers");

  // As a buffer, and not the step's temporary, the stages can share memory with dead intermediates.
  const int elements = cuda::count_feed_forward_stage_elements(
      static_cast<int>(plan::get_width(up.getInput())), static_cast<int>(plan::get_width(down.getOut())));
  const auto type =
      nn::TensorType::get(rewriter.getContext(), {nn::get_fixed_axis(rewriter.getContext(), elements)},
                          up.getMatrix().getType().getElement());
  const Value buffer =
      plan::BufferOp::create(rewriter, down.getLoc(), type, "weight_stages", /*offset=*/IntegerAttr(),
                             /*pitch=*/IntegerAttr());
  const Value stages =
      plan::ViewOp::create(rewriter, down.getLoc(), buffer, ValueRange(), /*column=*/0, elements,
                           /*across=*/IntegerAttr(), /*flat=*/false, /*label=*/StringAttr());
  rewriter.replaceOpWithNewOp<plan::FeedForwardOp>(down, down.getOut(), up.getInput(), up.getMatrix(),
                                                   up.getEpilogueTerms().front(), down.getMatrix(), stages,
                                                   down.getEpilogueTerms(), up.getActivationAttr());
  rewriter.eraseOp(up);
  return success();
}

struct FuseFeedForwards : impl::FuseFeedForwardsBase<FuseFeedForwards> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(fuse_feed_forward);
    if (failed(rewrite(getOperation(), std::move(patterns)))) signalPassFailure();
  }
};

}  // namespace

}  // namespace diecast
