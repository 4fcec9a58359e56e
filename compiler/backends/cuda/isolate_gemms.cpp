#include "compiler/backends/cuda/cuda.h"
#include "compiler/backends/cuda/passes.h"
#include "compiler/dialect/nn/dataflow.h"
#include "compiler/dialect/nn/labels.h"
#include "compiler/transforms/rewrite.h"

namespace diecast {

#define GEN_PASS_DEF_ISOLATEGEMMS
#include "CudaPasses.h.inc"

namespace {

using namespace mlir;

// A fused linear is fast if a warp's registers hold the rows that it normalizes, and shared memory holds its
// matrix. With few rows, saving the launches matters more.
bool is_large(nn::LinearOp linear) {
  const nn::TensorType matrix = linear.getMatrix().getType();
  const int64_t max_small_size = plan::get_target(linear).getMaxSmallGemmSize();
  const bool is_narrow = std::min(matrix.size(0), matrix.width()) <= cuda::kPanel;
  const bool fits = (!linear.getNorm() || cuda::fits_registers(static_cast<int>(matrix.width()), 2)) &&
                    (is_narrow || matrix.elements() < max_small_size / 2);
  const bool has_many_rows = linear.getType().with_width(1).elements() >= kMinRowsToIsolate;
  return matrix.elements() > max_small_size || (has_many_rows && !fits);
}

// All GEMMs that had the same norm as their prologue reuse one nn.normalize.
nn::NormalizeOp find_preceding_norm(nn::LinearOp linear, PatternRewriter& rewriter) {
  for (Operation* user : linear.getInput().getUsers()) {
    auto norm = dyn_cast<nn::NormalizeOp>(user);
    const bool is_same =
        norm && norm->getBlock() == linear->getBlock() && norm.getInput() == linear.getInput() &&
        norm.getNormScale() == linear.getNormScale() && norm.getNormBias() == linear.getNormBias() &&
        norm.getKind() == linear.getNorm() && norm.getEpsilonAttr() == linear.getEpsilonAttr();
    if (is_same && norm->isBeforeInBlock(linear)) return norm;
  }
  return nn::NormalizeOp::create(
      rewriter, nn::make_part_location(linear, nn::get_label(linear) + "_normed", "norm"), linear.getInput(),
      linear.getNormScale(), linear.getNormBias(), linear.getNormAttr(), linear.getEpsilonAttr());
}

struct EpilogueTerms {
  Value bias, residual;  // added by the GEMM's epilogue
  SmallVector<Value> others;
};

EpilogueTerms classify_epilogue_terms(nn::LinearOp linear) {
  EpilogueTerms sorted;
  for (const Value epilogue_term : linear.getEpilogueTerms()) {
    const bool is_bias = epilogue_term.getDefiningOp<nn::ParamOp>() && epilogue_term.hasOneUse() &&
                         nn::get_type(epilogue_term).rank() == 1;
    if (is_bias && !sorted.bias) {
      sorted.bias = epilogue_term;
    } else if (is_matrix(epilogue_term, linear) && !sorted.residual) {
      sorted.residual = epilogue_term;
    } else {
      sorted.others.push_back(epilogue_term);
    }
  }
  return sorted;
}

//   %y = nn.linear %x norm_scale %s by %w plus %b {activation = gelu}
//     ->
//   %n = nn.normalize %x, %s
//   %y = nn.gemm %n by %w bias %b {activation = gelu}
LogicalResult split_off_gemm(nn::LinearOp linear, PatternRewriter& rewriter) {
  if (!is_large(linear))
    return rewriter.notifyMatchFailure(linear, "a small GEMM is faster when it is fused");
  if (linear.getType().with_width(1).elements() > INT_MAX)
    return rewriter.notifyMatchFailure(linear, "the row count overflows an int");

  const Value input = linear.getNorm() ? Value(find_preceding_norm(linear, rewriter)) : linear.getInput();
  EpilogueTerms epilogue_terms = classify_epilogue_terms(linear);
  const bool is_complete = epilogue_terms.others.empty();
  Value result = nn::GemmOp::create(rewriter, linear.getLoc(), input, linear.getMatrix(), epilogue_terms.bias,
                                    epilogue_terms.residual, /*gate=*/Value(),
                                    is_complete ? linear.getActivationAttr() : nn::ActivationAttr());
  result.setType(linear.getType());

  const std::string label = nn::get_label(linear);
  if (!is_complete) {
    epilogue_terms.others.insert(epilogue_terms.others.begin(), result);
    result = nn::AddOp::create(rewriter, nn::make_part_location(linear, label, "sum"), epilogue_terms.others);
  }
  if (!is_complete && linear.getActivation()) {
    result = nn::ActivationOp::create(rewriter, nn::make_part_location(linear, label, "activation"), result,
                                      linear.getActivationAttr());
  }
  result.setType(linear.getType());  // keeps the axis names
  rewriter.replaceOp(linear, result);
  return success();
}

//   %a = nn.gemm %x by %w {activation = silu}     ->     %y = nn.gemm %x by %w gate %g {activation = silu}
//   %y = nn.multiply %a, %g
LogicalResult fuse_gate(nn::MultiplyOp multiply, PatternRewriter& rewriter) {
  auto gemm = multiply.getLeft().getDefiningOp<nn::GemmOp>();
  if (!gemm || !gemm.getActivation() || gemm.getResidual() || gemm.getGate() || !gemm->hasOneUse() ||
      gemm->getBlock() != multiply->getBlock())
    return rewriter.notifyMatchFailure(multiply,
                                       "the left operand is not an activated GEMM that only this op uses");
  if (!nn::have_same_shapes(gemm.getType(), multiply.getRight().getType()) ||
      !is_matrix(multiply.getRight(), gemm))
    return rewriter.notifyMatchFailure(multiply,
                                       "the right operand is not a matrix in the shape of the GEMM's result");
  rewriter.modifyOpInPlace(gemm, [&] {
    gemm.getGateMutable().assign(multiply.getRight());
    gemm->setLoc(nn::with_label(gemm.getLoc(), nn::get_label(multiply)));
  });
  replace_with_producer(multiply, gemm, rewriter);
  return success();
}

struct IsolateGemms : impl::IsolateGemmsBase<IsolateGemms> {
  void runOnOperation() override {
    if (!get_kernels(getOperation())) return signalPassFailure();
    RewritePatternSet patterns(&getContext());
    patterns.add(split_off_gemm).add(fuse_gate);
    if (failed(rewrite(getOperation(), std::move(patterns)))) signalPassFailure();
  }
};

}  // namespace

bool is_matrix(Value value, nn::Computation op) {
  const ArrayRef<nn::AxisAttr> tokens = op.get_result_type().tokens();
  const nn::Source source = nn::get_source(value);
  const bool one_axis = llvm::count_if(tokens, [](nn::AxisAttr axis) { return !axis.is_unit(); }) <= 1;
  return nn::have_same_extents(nn::get_type(value).tokens(), tokens) && (one_axis || !source.moved) &&
         !source.value.getDefiningOp<nn::ParamOp>();
}

}  // namespace diecast
