#include "compiler/reference/kernels.h"

#include <llvm/ADT/TypeSwitch.h>

#include <cmath>

#include "compiler/reference/feature_maps.h"

namespace diecast {

using namespace mlir;

namespace {

namespace ref = reference;

// The axes of a view's array.
constexpr int64_t kSequences = 0, kRows = 1, kFeatures = 2;

class KernelInterpreter {
 public:
  explicit KernelInterpreter(const KernelOperands& operands) : operands_(operands) {}

  // An op of Kernels.td without an overload here does not compile.
  void run(plan::Kernel kernel) const {
    llvm::TypeSwitch<Operation*>(kernel)
        .Case<
#define GET_OP_LIST
#include "PlanKernels.cpp.inc"
            >([&](auto op) { write_view(operands_.memory(op.getOut()), result(op)); });
  }

 private:
  Array read(Value rows) const {
    if (auto rotary = rows.getDefiningOp<plan::RotaryOp>())
      return ref::rotate(read(rotary.getRows()), read(rotary.getAngles()), kRows);
    auto normed = rows.getDefiningOp<plan::NormedOp>();
    if (!normed) return read_view(operands_.memory(rows));
    const Array norm_bias = normed.getNormBias() ? read(normed.getNormBias()) : Array({1}, 0);
    return ref::normalize(read(normed.getRows()), normed.getKindAttr().to_runtime(),
                          read(normed.getNormScale()), norm_bias, normed.getEpsilon());
  }

  Array read_matrix(Value param) const {
    Array matrix = read(param);
    matrix.dims.erase(matrix.dims.begin());
    return matrix;
  }

  ref::Scoring get_scoring(auto op, nn::MaskAttr given_mask) const {
    const Mask mask = given_mask ? given_mask.to_runtime() : Mask::kNone;
    if (!op.getBias()) return {op.getScale(), mask};
    auto bias = cast<plan::RelativePositionsOp>(op.getBias().getDefiningOp());
    return {
        op.getScale(), mask, read(bias.getTable()), {bias.getHeight(), bias.getWidth()}, bias.getLeading()};
  }

  bool is_first(Value subscript) const { return operands_.range(subscript).first == 0; }

  // An absent optional operand contributes zero.
  Array add_terms(Array sum, ValueRange epilogue_terms) const {
    for (const Value epilogue_term : epilogue_terms) {
      if (epilogue_term) sum = ref::add(sum, read(epilogue_term));
    }
    return sum;
  }

  static Array activate(const Array& x, nn::ActivationAttr kind) {
    return kind ? ref::activate(x, kind.to_runtime()) : x;
  }

  Array result(plan::LinearOp op) const {
    const Array gemm = ref::linear(read(op.getInput()), read_matrix(op.getMatrix()));
    return activate(add_terms(gemm, op.getEpilogueTerms()), op.getActivationAttr());
  }
  Array result(plan::GemmOp op) const {
    const Array gemm = ref::linear(read(op.getInput()), read_matrix(op.getMatrix()));
    return activate(add_terms(gemm, {op.getBias(), op.getResidual()}), op.getActivationAttr());
  }
  Array result(plan::GatedGemmOp op) const {
    const Array gemm = ref::linear(read(op.getInput()), read_matrix(op.getMatrix()));
    return ref::multiply(activate(add_terms(gemm, op.getBias()), op.getActivationAttr()), read(op.getGate()));
  }
  Array result(plan::FeedForwardOp op) const {
    const Array up = add_terms(ref::linear(read(op.getInput()), read_matrix(op.getUp())), op.getBias());
    const Array hidden = activate(up, op.getActivationAttr());
    return add_terms(ref::linear(hidden, read_matrix(op.getDown())), op.getEpilogueTerms());
  }
  Array result(plan::NormalizeOp op) const { return read(op.getInput()); }
  Array result(plan::AddOp op) const {
    return activate(add_terms(read(op.getTerms().front()), op.getTerms().drop_front()),
                    op.getActivationAttr());
  }
  Array result(plan::MultiplyOp op) const { return ref::multiply(read(op.getLeft()), read(op.getRight())); }
  Array result(plan::CopyOp op) const { return read(op.getInput()); }
  Array result(plan::FirstOnlyOp op) const {
    const Array input = read(op.getInput());
    return is_first(op.getIndex()) ? input : Array(input.dims);
  }
  Array result(plan::SeparationOp op) const {
    return ref::separation(read(op.getLeft()), read(op.getRight()));
  }
  Array result(plan::SinusoidOp op) const {
    return ref::sinusoid(read(op.getPositions()), read(op.getFrequencies()), op.getFirst(),
                         plan::get_width(op.getOut()));
  }
  Array result(plan::PatchesOp op) const {
    const int64_t channels = plan::get_width(op.getOut()) / op.getHeight() / op.getWidth();
    return ref::patches(read(op.getImage()), channels, op.getHeight(), op.getWidth());
  }
  Array result(plan::AttentionOp op) const {
    return ref::attention(read(op.getQuery()), read(op.getKey()), read(op.getValue()), {kRows, op.getHeads()},
                          get_scoring(op, op.getMaskAttr()));
  }
  Array result(plan::Int16AttentionOp op) const {
    return ref::attention(read(op.getQuery()), read(op.getKey()), read(op.getValue()), {kRows, op.getHeads()},
                          get_scoring(op, {}));
  }
  Array result(plan::TiedAttentionOp op) const {
    const Array query = read(op.getQuery());
    const int64_t sequences = op.getTie() == nn::Tie::even ? query.dims[kSequences] : 1;
    return ref::attention(query, read(op.getKey()), read(op.getValue()), {kRows, op.getHeads()},
                          {op.getScale() / std::sqrt(sequences)}, kSequences);
  }
  Array result(plan::AttentionMapOp op) const {
    return ref::attention_map(read(op.getQuery()), read(op.getKey()), {kRows, op.getHeads()},
                              get_scoring(op, op.getMaskAttr()));
  }
  Array result(plan::WeighSequencesOp op) const {
    return ref::weigh_sequences(read(op.getInput()), read(op.getProbe()), read(op.getKey()),
                                {kSequences, op.getHeads()}, op.getScale());
  }

  // A back end's buffer for a context may be wider than the accumulators that it holds here.
  Array result(plan::PerformerContextOp op) const {
    Array state =
        ref::performer_context(read(op.getKey()), read(op.getValue()), read_matrix(op.getProjection()),
                               {kRows, op.getHeads()}, op.getKindAttr().to_runtime());
    if (is_first(op.getChunk())) return state;
    return ref::add(state, slice(read(op.getOut()), kFeatures, 0, state.width()));
  }
  Array result(plan::PerformerReadOp op) const {
    const Array projection = read_matrix(op.getProjection());
    const int64_t width = op.getHeads() * projection.dims[0] * (projection.width() + 1);
    return ref::performer_read(read(op.getQuery()), slice(read(op.getState()), kFeatures, 0, width),
                               projection, {kRows, op.getHeads()}, op.getKindAttr().to_runtime());
  }

  Array result(plan::ReduceMeanOp op) const { return ref::mean(read(op.getInput()), kSequences); }
  Array result(plan::ReduceSumOp op) const { return ref::sum(read(op.getInput()), kSequences); }
  Array result(plan::SoftmaxOp op) const { return ref::softmax(read(op.getInput()), kFeatures); }
  Array result(plan::LookupOp op) const { return ref::lookup(read(op.getIndices()), read(op.getTable())); }
  Array result(plan::MomentsOp op) const { return ref::moments(read(op.getInput()), kRows); }
  Array result(plan::MergeMomentsOp op) const { return ref::merge_moments(read(op.getInput()), kRows); }
  Array result(plan::StandardizeOp op) const {
    return ref::standardize(read(op.getInput()), read(op.getMoments()), read(op.getNormScale()),
                            read(op.getNormBias()), op.getEpsilon());
  }

  Array result(plan::ConvolutionOp op) const {
    return ref::convolution(read(op.getInput()), read_matrix(op.getFilter()), op.getDilation());
  }
  Array result(plan::OuterProductOp op) const {
    Array outer_products =
        ref::outer_product(read(op.getLeft()), read(op.getRight()), op.getReductionAttr().to_runtime());
    if (op.getEpsilon())
      outer_products = ref::normalize(outer_products, Norm::kLayer, read(op.getNorm()[0]),
                                      read(op.getNorm()[1]), *op.getEpsilon());
    return add_terms(ref::linear(outer_products, read_matrix(op.getMatrix())), op.getBias());
  }
  Array result(plan::TiedMapOp op) const {
    const Array query = read(op.getQuery());
    const int64_t sequences = op.getTie() == nn::Tie::even ? query.dims[kSequences] : 1;
    return ref::tied_map(query, read(op.getKey()), plan::get_width(op.getOut()),
                         op.getScale() / std::sqrt(sequences));
  }
  Array result(plan::GivenAttentionOp op) const {
    return ref::given_attention(read(op.getScores()), read(op.getValue()), op.getGivenAttr().to_runtime());
  }

  Array result(plan::SoftmaxPoolOp op) const {
    return ref::softmax_pool(read(op.getInput()), read(op.getScores()), kSequences);
  }

  // The sequences accumulated so far act as one, whose score is the log-sum-exp of theirs.
  Array result(plan::OnlineSoftmaxPoolOp op) const {
    const Array earlier = read(op.getOut());
    const Array earlier_score = slice(read(op.getState()), kFeatures, 0, 1);
    Array sequence = broadcast(read(op.getInput()), earlier.dims);
    const Array score = broadcast(read(op.getScores()), earlier_score.dims);
    if (is_first(op.getIndex())) {
      write_view(operands_.memory(op.getState()), score);
      return sequence;
    }
    write_view(operands_.memory(op.getState()), ref::log_add_exp(earlier_score, score));
    return ref::softmax_pool(concat(std::array<const Array*, 2>{&earlier, &sequence}, kSequences),
                             concat(std::array{&earlier_score, &score}, kSequences), kSequences);
  }

  const KernelOperands& operands_;
};

}  // namespace

void interpret_kernel(plan::Kernel kernel, const KernelOperands& operands) {
  KernelInterpreter(operands).run(kernel);
}

}  // namespace diecast
