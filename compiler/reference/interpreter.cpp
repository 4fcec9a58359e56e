#include "compiler/reference/interpreter.h"

#include <llvm/ADT/TypeSwitch.h>

#include <cmath>

#include "compiler/reference/feature_maps.h"

namespace diecast {

using namespace mlir;

namespace {

namespace ref = reference;

class Interpreter {
 public:
  Interpreter(const WeightSource& weights, const DynamicDims& dynamic_dims, int64_t block,
              bool in_f32 = false, std::function<void()> after_op = {})
      : weights_(weights),
        dynamic_dims_(dynamic_dims),
        block_(block),
        in_f32_(in_f32),
        after_op_(std::move(after_op)) {}

  std::vector<Array> run(Block& block, std::vector<Array> arguments) {
    for (auto [argument, array] : llvm::zip_equal(block.getArguments(), arguments)) {
      array.dims = dynamic_dims_.resolve(nn::get_type(argument));
      values_[argument.getAsOpaquePointer()] = std::move(array);
    }
    for (Operation& op : block.without_terminator()) {
      // An op of Ops.td without a compute() overload here does not compile. Buffer assignments are ignored.
      llvm::TypeSwitch<Operation*>(&op)
          .Case<
#define GET_OP_LIST
#include "NnOps.cpp.inc"
              >([&](auto typed) { store(typed, compute(typed)); });
      if (after_op_) after_op_();
      for (const Value operand : op.getOperands()) {
        if (is_last_use(operand, &op)) values_.erase(operand.getAsOpaquePointer());
      }
    }
    std::vector<Array> results;
    for (const Value operand : block.getTerminator()->getOperands())
      results.push_back(take(operand, block.getTerminator()));
    return results;
  }

 private:
  static bool is_last_use(Value value, Operation* op) {
    Block* block = op->getBlock();
    return value.getParentBlock() == block && llvm::none_of(value.getUsers(), [&](Operation* user) {
             return op->isBeforeInBlock(block->findAncestorOpInBlock(*user));
           });
  }

  void store(Operation* op, std::vector<Array> arrays) {
    for (auto [result, array] : llvm::zip_equal(op->getResults(), arrays)) {
      values_[result.getAsOpaquePointer()] = std::move(array);
    }
  }

  void store(Operation* op, Array array) {
    const Value result = op->getResult(0);
    if (in_f32_ && nn::get_type(result).getElement().isF32()) {
      for (double& value : array.values) value = static_cast<float>(value);
    }
    values_[result.getAsOpaquePointer()] = std::move(array);
  }

  const Array& at(Value value) const { return values_.at(value.getAsOpaquePointer()); }

  // Avoids copying a large weight that is only forwarded.
  Array take(Value value, Operation* op) {
    return value.hasOneUse() && is_last_use(value, op) ? std::move(values_.at(value.getAsOpaquePointer()))
                                                       : Array(at(value));
  }

  static ref::Heads get_heads(auto op) { return {op.getAxis(), op.getHeads()}; }

  Array compute_sum(Array first, ValueRange others) const {
    for (const Value other : others) first = ref::add(first, at(other));
    return first;
  }

  Array normed(Value input, nn::NormAttr kind, double epsilon, Value norm_scale, Value norm_bias) const {
    return ref::normalize(at(input), kind.to_runtime(), at(norm_scale),
                          norm_bias ? at(norm_bias) : Array({1}, 0), epsilon);
  }

  Array get_queries(auto op) const {
    return prepare_for_scores(op, op.getQuery(), op.getQueryNormScale(), op.getQueryNormBias(),
                              op.getQueryAngles());
  }
  Array get_keys(auto op) const {
    return prepare_for_scores(op, op.getKey(), op.getKeyNormScale(), op.getKeyNormBias(), op.getKeyAngles());
  }

  Array prepare_for_scores(auto op, Value input, Value norm_scale, Value norm_bias, Value angles) const {
    Array rows =
        norm_scale ? normed(input, op.getNormAttr(), *op.getEpsilon(), norm_scale, norm_bias) : at(input);
    return angles ? ref::rotate(std::move(rows), at(angles), op.getAxis()) : rows;
  }

  ref::Scoring get_scoring(auto op) const {
    ref::Scoring scoring{op.getScale(), op.getMask() ? op.getMaskAttr().to_runtime() : Mask::kNone};
    if (!op.getRelativeBias()) return scoring;
    scoring.relative_bias = at(op.getRelativeBias());
    llvm::copy(*op.getGrid(), scoring.grid.begin());
    scoring.leading = op.getKey().getType().size(op.getAxis()) - scoring.grid[0] * scoring.grid[1];
    return scoring;
  }

  Array compute(nn::WeightOp op) { return weights_(op, block_); }
  Array compute(nn::ParamOp op) {
    return evaluate_initializer(
        SymbolTable::lookupNearestSymbolFrom<nn::InitializerOp>(op, op.getInitializerAttr()), weights_,
        block_);
  }
  Array compute(nn::IdentityOp op) {
    Array identity(dynamic_dims_.resolve(op.getType()));
    for (int64_t i = 0; i < identity.width(); ++i) identity.values[i * (identity.width() + 1)] = 1;
    return identity;
  }
  Array compute(nn::ZerosOp op) { return Array(dynamic_dims_.resolve(op.getType())); }
  Array compute(nn::ProgressionOp op) {
    return ref::progression(dynamic_dims_.resolve(op.getType()), op.getFirst(), op.getStep(),
                            op.getGeometric());
  }
  Array compute(nn::ScaleOp op) { return ref::multiply(at(op.getInput()), Array({1}, op.getFactor())); }
  Array compute(nn::PermuteOp op) { return permute(at(op.getInput()), op.getOrder()); }
  Array compute(nn::ResizeOp op) {
    using enum ref::Interpolation;
    const ref::Interpolation kind = op.getFilter() == nn::Filter::bilinear  ? kBilinear
                                    : op.getFilter() == nn::Filter::bicubic ? kBicubic
                                                                            : kAntialiasedBicubic;
    return ref::resize(at(op.getInput()), op.getHeight(), op.getWidth(), kind, op.getOffset());
  }
  Array compute(nn::ReshapeOp op) {
    Array result = take(op.getInput(), op);
    result.dims = dynamic_dims_.resolve(op.getType());
    return result;
  }
  Array compute(nn::SliceOp op) {
    return slice(at(op.getInput()), op.getAxis(), op.getFirst(), op.getCount());
  }
  Array compute(nn::LinearOp op) {
    const auto gemm = in_f32_ ? ref::linear_in_f32 : ref::linear;
    const Array input = op.getNorm() ? normed(op.getInput(), op.getNormAttr(), *op.getEpsilon(),
                                              op.getNormScale(), op.getNormBias())
                                     : at(op.getInput());
    const Array sum = compute_sum(gemm(input, at(op.getMatrix())), op.getEpilogueTerms());
    return op.getActivation() ? ref::activate(sum, op.getActivationAttr().to_runtime()) : sum;
  }
  Array compute(nn::GemmOp op) {
    const auto multiply = in_f32_ ? ref::linear_in_f32 : ref::linear;
    Array result = compute_sum(multiply(at(op.getInput()), at(op.getMatrix())),
                               op.getOperands().drop_front(2).drop_back(op.getGate() ? 1 : 0));
    if (op.getActivation()) result = ref::activate(result, op.getActivationAttr().to_runtime());
    return op.getGate() ? ref::multiply(result, at(op.getGate())) : result;
  }
  Array compute(nn::NormalizeOp op) {
    return normed(op.getInput(), op.getKindAttr(), op.getEpsilon(), op.getNormScale(), op.getNormBias());
  }
  Array compute(nn::ActivationOp op) {
    return ref::activate(at(op.getInput()), op.getKindAttr().to_runtime());
  }
  Array compute(nn::CopyOp op) { return at(op.getInput()); }
  Array compute(nn::AddOp op) { return compute_sum(at(op.getTerms().front()), op.getTerms().drop_front()); }
  Array compute(nn::MultiplyOp op) { return ref::multiply(at(op.getLeft()), at(op.getRight())); }
  Array compute(nn::ConcatOp op) {
    return compute_sum(
        concat(llvm::map_to_vector(op.getParts(), [&](Value part) { return &at(part); }), op.getAxis()),
        op.getOperands().drop_front(op.getParts().size()));
  }
  Array compute(nn::SeparationOp op) { return ref::separation(at(op.getLeft()), at(op.getRight())); }
  Array compute(nn::SinusoidOp op) {
    return ref::sinusoid(at(op.getPositions()), at(op.getFrequencies()), op.getFirst(), op.getWidth());
  }
  Array compute(nn::FirstOnlyOp op) {
    Array mask(with_size(Dims(op.getType().rank(), 1), op.getAxis(), dynamic_dims_.resolve(op.getExtent())));
    mask.values[0] = 1;
    return ref::multiply(at(op.getInput()), mask);
  }
  Array compute(nn::PatchesOp op) {
    return ref::patches(at(op.getImage()), op.getChannels(), op.getPatchHeight(), op.getPatchWidth());
  }
  Array compute(nn::AttentionOp op) {
    const Array keys = get_keys(op);
    ref::Scoring scoring = get_scoring(op);
    if (op.getTie() == nn::Tie::even) scoring.scale /= std::sqrt(keys.dims[op.getAcross().value_or(0)]);
    return ref::attention(get_queries(op), keys, at(op.getValue()), get_heads(op), scoring, op.getAcross());
  }
  Array compute(nn::AttentionMapOp op) {
    return ref::attention_map(get_queries(op), get_keys(op), get_heads(op), get_scoring(op));
  }
  Array compute(nn::WeighSequencesOp op) {
    return ref::weigh_sequences(at(op.getInput()), at(op.getProbe()), at(op.getKey()), get_heads(op),
                                op.getScale());
  }
  Array compute(nn::PerformerContextOp op) {
    return ref::performer_context(at(op.getKey()), at(op.getValue()), at(op.getProjection()), get_heads(op),
                                  op.getKindAttr().to_runtime());
  }
  Array compute(nn::PerformerReadOp op) {
    return ref::performer_read(at(op.getQuery()), at(op.getContextState()), at(op.getProjection()),
                               get_heads(op), op.getKindAttr().to_runtime());
  }
  Array compute(nn::ReduceMeanOp op) { return ref::mean(at(op.getInput()), op.getAxis()); }
  Array compute(nn::ReduceSumOp op) { return ref::sum(at(op.getInput()), op.getAxis()); }
  Array compute(nn::SoftmaxOp op) { return ref::softmax(at(op.getInput()), op.getType().rank() - 1); }
  Array compute(nn::LookupOp op) { return ref::lookup(at(op.getIndices()), at(op.getTable())); }
  Array compute(nn::MomentsOp op) {
    return (op.getMerges() ? ref::merge_moments : ref::moments)(at(op.getInput()), op.getAxis());
  }
  Array compute(nn::StandardizeOp op) {
    return ref::standardize(at(op.getInput()), at(op.getMoments()), at(op.getNormScale()),
                            at(op.getNormBias()), op.getEpsilon());
  }
  Array compute(nn::TransposeOp op) {
    auto order = llvm::to_vector(llvm::seq<int64_t>(op.getType().rank()));
    std::swap(order[op.getFirst()], order[op.getSecond()]);
    return permute(at(op.getInput()), order);
  }

  // Calls compute(get_sample) for each sample, where get_sample(operand) returns that sample's slice.
  Array for_samples(Value result, auto compute) const {
    Array all;
    all.dims = dynamic_dims_.resolve(nn::get_type(result));
    for (int64_t sample = 0; sample < all.dims[0]; ++sample) {
      const auto feature_map = [&](Value operand) {
        Array part = slice(at(operand), 0, sample, 1);
        part.dims.erase(part.dims.begin());
        return part;
      };
      llvm::append_range(all.values, compute(feature_map).values);
    }
    return all;
  }
  Array compute(nn::ConvolutionOp op) {
    return for_samples(op, [&](auto feature_map) {
      return ref::convolution(feature_map(op.getInput()), at(op.getFilter()), op.getDilation());
    });
  }
  Array compute(nn::OuterProductOp op) {
    return for_samples(op, [&](auto feature_map) {
      Array outer_products = ref::outer_product(feature_map(op.getLeft()), feature_map(op.getRight()),
                                                op.getReductionAttr().to_runtime());
      if (op.getEpsilon())
        outer_products = ref::normalize(outer_products, Norm::kLayer, at(op.getNorm()[0]),
                                        at(op.getNorm()[1]), *op.getEpsilon());
      return ref::add(ref::linear(outer_products, at(op.getMatrix())), at(op.getBias()));
    });
  }
  Array compute(nn::TiedMapOp op) {
    const int64_t sequences = op.getTie() == nn::Tie::even ? at(op.getKey()).dims[1] : 1;
    return for_samples(op, [&](auto feature_map) {
      return ref::tied_map(feature_map(op.getQuery()), feature_map(op.getKey()), op.getHeads(),
                           op.getScale() / std::sqrt(sequences));
    });
  }
  Array compute(nn::GivenAttentionOp op) {
    return for_samples(op, [&](auto feature_map) {
      return ref::given_attention(feature_map(op.getScores()), feature_map(op.getValue()),
                                  op.getGivenAttr().to_runtime());
    });
  }

  Array compute(nn::SoftmaxPoolOp op) {
    return ref::softmax_pool(at(op.getInput()), at(op.getScores()), op.getAxis());
  }

  std::vector<Array> compute(nn::RepeatOp op) {
    std::vector<Array> carried;
    for (const Value input : op.getInputs()) carried.push_back(at(input));
    for (block_ = op.getFirst(); block_ < op.getFirst() + op.getCount(); ++block_) {
      carried = run(*op.getBody(), std::move(carried));
    }
    return carried;
  }
  std::vector<Array> compute(nn::StepOp op) { return run(*op.getBody(), {}); }
  std::vector<Array> compute(nn::ChunkLoopOp op) { return run(*op.getBody(), {}); }
  std::vector<Array> compute(nn::OnlineReductionOp op) { return run(*op.getBody(), {}); }
  // Neither is executed as an op of its block.
  std::vector<Array> compute(nn::InitializerOp) { llvm_unreachable("an initializer within a block"); }
  std::vector<Array> compute(nn::YieldOp) { llvm_unreachable("a yield before the end of its block"); }

  const WeightSource& weights_;
  const DynamicDims& dynamic_dims_;
  int64_t block_;
  bool in_f32_;
  std::function<void()> after_op_;
  std::map<void*, Array> values_;
};

// Counts each iteration of a repeat.
int64_t count_ops(Block& block) {
  int64_t count = 0;
  for (Operation& op : block.without_terminator()) {
    ++count;
    auto repeat = dyn_cast<nn::RepeatOp>(op);
    for (Region& body : op.getRegions()) count += (repeat ? repeat.getCount() : 1) * count_ops(body.front());
  }
  return count;
}

}  // namespace

int64_t DynamicDims::resolve(nn::AxisAttr axis) const {
  const auto count = axis.getBounded() ? find(std::string_view(axis.getName())) : end();
  return count == end() ? axis.getSize() : count->second;
}

Dims DynamicDims::resolve(nn::TensorType type) const {
  Dims dims;
  for (const nn::AxisAttr axis : type.getAxes()) dims.push_back(resolve(axis));
  return dims;
}

Array evaluate_initializer(nn::InitializerOp initializer, const WeightSource& weights, int64_t block) {
  return std::move(Interpreter(weights, {}, block).run(*initializer.getBody(), {}).front());
}

std::vector<Array> interpret(ModuleOp model, const WeightSource& weights, std::vector<Array> inputs,
                             const DynamicDims& dynamic_dims, const Interpretation& how) {
  if (const plan::ProgramOp program = plan::get_program(model)) {
    return interpret_plan(program, weights, std::move(inputs), dynamic_dims);
  }
  func::FuncOp entry = nn::get_entry(model);
  const auto total = static_cast<double>(count_ops(entry.front()));
  double done = 0;
  const auto after_op = [&] {
    if (how.report) how.report(++done / total);
  };
  std::vector<Array> outputs =
      Interpreter(weights, dynamic_dims, 0, how.in_f32, after_op).run(entry.front(), std::move(inputs));
  const nn::Interface interface = nn::get_interface(entry);
  for (auto [output, spec] : llvm::zip(outputs, interface.outputs))
    output.dims = dynamic_dims.resolve(spec.shape);
  return outputs;
}

}  // namespace diecast
