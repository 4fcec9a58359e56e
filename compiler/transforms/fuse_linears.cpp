#include "compiler/dialect/nn/labels.h"
#include "compiler/dialect/nn/nn.h"
#include "compiler/transforms/passes.h"
#include "compiler/transforms/rewrite.h"

namespace diecast {

#define GEN_PASS_DEF_FUSELINEARS
#include "TransformPasses.h.inc"

namespace {

using namespace mlir;

// Fuses a norm whose only users are linears into the prologue of each:
//
//   %n = nn.normalize %x, %scale     ->     %y = nn.linear %x norm_scale %scale by %w
//   %y = nn.linear %n by %w
LogicalResult fuse_norm(nn::NormalizeOp norm, PatternRewriter& rewriter) {
  const auto can_fuse = [](OpOperand& use) {
    auto linear = dyn_cast<nn::LinearOp>(use.getOwner());
    return linear && &use == &linear.getInputMutable() && !linear.getNorm();
  };
  if (!llvm::all_of(norm->getUses(), can_fuse))
    return rewriter.notifyMatchFailure(norm, "a use is not the input of a linear without a norm");
  for (Operation* user : llvm::to_vector(norm->getUsers())) {
    auto linear = cast<nn::LinearOp>(user);
    rewriter.modifyOpInPlace(linear, [&] {
      linear.getInputMutable().set(norm.getInput());
      linear.getNormScaleMutable().assign(norm.getNormScale());
      if (norm.getNormBias()) linear.getNormBiasMutable().assign(norm.getNormBias());
      linear.setNormAttr(norm.getKindAttr());
      linear.setEpsilonAttr(norm.getEpsilonAttr());
    });
  }
  rewriter.eraseOp(norm);
  return success();
}

// Returns the linear that produces `value` only for `user`, if its epilogue can be extended, or else null.
nn::LinearOp get_fusible_linear(Value value, Operation* user) {
  auto linear = value.getDefiningOp<nn::LinearOp>();
  const bool is_fusible = linear && linear->hasOneUse() && !linear.getActivation() &&
                          linear->getBlock() == user->getBlock() &&
                          nn::have_same_shapes(linear.getType(), user->getResultTypes());
  return is_fusible ? linear : nn::LinearOp();
}

// The linear replaces the fused op, and takes its label.
void replace_with_linear(nn::Computation op, nn::LinearOp linear, PatternRewriter& rewriter) {
  rewriter.modifyOpInPlace(linear,
                           [&] { linear->setLoc(nn::with_label(linear.getLoc(), nn::get_label(op))); });
  replace_with_producer(op, linear, rewriter);
}

// "output projection, plus the residual"
Location with_purpose_of_sum(nn::LinearOp linear, nn::AddOp sum) {
  nn::Purpose purpose = nn::get_purpose(linear);
  const std::string added = nn::get_purpose(sum).part;
  if (!purpose.part.empty() && !added.empty()) purpose.part += ", plus " + added;
  return nn::with_purpose(linear.getLoc(), purpose);
}

// Fuses an add into the epilogue of one of its terms:
//
//   %y = nn.linear %x by %w plus %b     ->     %z = nn.linear %x by %w plus %b, %r
//   %z = nn.add %y, %r
LogicalResult fuse_add(nn::AddOp sum, PatternRewriter& rewriter) {
  for (const Value term : sum.getTerms()) {
    nn::LinearOp linear = get_fusible_linear(term, sum);
    if (!linear) continue;
    SmallVector<Value> others = sum.getTerms();
    llvm::erase(others, term);
    rewriter.modifyOpInPlace(linear, [&] {
      linear.getEpilogueTermsMutable().append(others);
      linear->setLoc(with_purpose_of_sum(linear, sum));
    });
    replace_with_linear(sum, linear, rewriter);
    return success();
  }
  return rewriter.notifyMatchFailure(sum, "no term is a linear whose epilogue can be extended");
}

// Fuses an activation into the epilogue of the linear before it:
//
//   %y = nn.linear %x by %w             ->     %z = nn.linear %x by %w {activation = gelu}
//   %z = nn.activation %y {kind = gelu}
LogicalResult fuse_activation(nn::ActivationOp activation, PatternRewriter& rewriter) {
  nn::LinearOp linear = get_fusible_linear(activation.getInput(), activation);
  if (!linear)
    return rewriter.notifyMatchFailure(activation,
                                       "the input is not a linear whose epilogue can be extended");
  rewriter.modifyOpInPlace(linear, [&] { linear.setActivation(activation.getKind()); });
  replace_with_linear(activation, linear, rewriter);
  return success();
}

struct FuseLinears : impl::FuseLinearsBase<FuseLinears> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(fuse_norm).add(fuse_add).add(fuse_activation);
    if (failed(rewrite(getOperation(), std::move(patterns)))) signalPassFailure();
  }
};

}  // namespace

}  // namespace diecast
