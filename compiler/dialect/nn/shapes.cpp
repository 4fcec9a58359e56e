// Type inference: the result type of each op, and the constraints on its operands.
#include "compiler/dialect/nn/shapes.h"

#include <fmt/format.h>

namespace diecast::nn {

using namespace mlir;

namespace {

using Check = std::expected<void, std::string>;

// Returns from the calling function if a Check or an InferredType holds an error.
#define DIECAST_RETURN_IF_ERROR(...) \
  if (const auto outcome = __VA_ARGS__; !outcome) return std::unexpected(outcome.error())

// The message gives `expected`, and then the shapes of `actual`.
Check require(bool condition, const char* expected, ValueRange actual) {
  if (condition) return {};
  const auto shapes =
      llvm::map_to_vector(actual, [](Value value) { return format_shape(get_type(value).getAxes()); });
  return std::unexpected(fmt::format("expected {}; got {}", expected, fmt::join(shapes, " and ")));
}

// The common shape of the operands, apart from the axis `except`.
InferredType broadcast(ValueRange operands, int except = -1) {
  if (operands.empty()) return std::unexpected("expected an operand");
  const auto by_rank = [](Value a, Value b) { return get_type(a).rank() < get_type(b).rank(); };
  Axes axes(get_type(*llvm::max_element(operands, by_rank)).getAxes());
  for (const Value operand : operands) {
    const ArrayRef<AxisAttr> own = get_type(operand).getAxes();
    DIECAST_RETURN_IF_ERROR(require(own.size() == 1 || own.size() == axes.size(),
                                    "operands of equal rank, or of rank 1", operands));
    for (auto [i, axis] : llvm::enumerate(own)) {
      const int index = static_cast<int>(axes.size() - own.size() + i);
      if (index == except || axis.is_unit()) continue;
      if (axes[index].is_unit()) axes[index] = axis;
      DIECAST_RETURN_IF_ERROR(
          require(have_same_extents(axes[index], axis), "operands that broadcast", operands));
    }
  }
  return get_f32_tensor_type(axes);
}

Check require_broadcasts_to(Value operand, Value input) {
  const InferredType common = broadcast({input, operand}, get_type(input).rank() - 1);
  return require(common && have_same_extents(common->tokens(), get_type(input).tokens()),
                 "an operand whose tokens broadcast to the input's", {operand, input});
}

Check require_token_axis(Value value, int64_t axis) {
  return require(axis >= 0 && axis + 1 < get_type(value).rank(), "a token axis", value);
}

Check require_heads(Value value, int64_t heads) {
  return require(heads > 0 && get_type(value).width() % heads == 0, "heads that divide the width", value);
}

Check require_same_shape(const char* what, Value a, Value b) {
  return require(have_same_shapes(a.getType(), b.getType()), what, {a, b});
}

Check require_norm(Norm kind, Value input, Value norm_scale, Value norm_bias, int64_t heads = 1) {
  if ((kind == Norm::layer) != bool(norm_bias))
    return std::unexpected("expected `norm_bias` if and only if the norm is a layer norm");
  for (const Value vector : {norm_scale, norm_bias ? norm_bias : norm_scale}) {
    DIECAST_RETURN_IF_ERROR(
        require(get_type(vector).rank() == 1 && get_type(vector).width() * heads == get_type(input).width(),
                "`norm_scale` and `norm_bias` with one entry for each feature", {input, vector}));
  }
  return {};
}

Check require_angles(Value rows, Value angles, int64_t axis, int64_t heads) {
  if (!angles) return std::unexpected("expected angles for both queries and keys");
  const TensorType table = get_type(angles);
  const TensorType tokens = get_type(rows);
  DIECAST_RETURN_IF_ERROR(require(table.rank() == tokens.rank() && table.size(axis) == tokens.size(axis) &&
                                      table.elements() == table.size(axis) * table.width(),
                                  "a row of angles for each token of a sequence", {rows, angles}));
  return require(table.width() % 2 == 0 && table.width() * heads == tokens.width(),
                 "a sine and a cosine for each pair of a head", {rows, angles});
}

Check require_relative_bias(auto op) {
  const ArrayRef<int64_t> grid = op.getGrid().value_or(ArrayRef<int64_t>());
  if (!op.getRelativeBias() || grid.size() != 2 || grid[0] < 1 || grid[1] < 1)
    return std::unexpected("expected a relative bias and a grid of [height, width] together");
  const int64_t leading = get_type(op.getKey()).size(op.getAxis()) - grid[0] * grid[1];
  DIECAST_RETURN_IF_ERROR(require(leading >= 0, "as many keys as its grid has cells", op.getKey()));
  const TensorType bias = get_type(op.getRelativeBias());
  return require(
      bias.rank() == 1 && bias.width() == op.getHeads() * count_relative_entries(grid[0], grid[1], leading),
      "a bias for each head and each offset", op.getRelativeBias());
}

// Whether the op has any option of an Nn_ScoringOp. Those options must be consistent.
std::expected<bool, std::string> check_scoring(auto op) {
  const bool has_norm = op.getNorm() || op.getEpsilon() || op.getQueryNormScale() || op.getKeyNormScale() ||
                        op.getQueryNormBias() || op.getKeyNormBias();
  const bool is_rotated = op.getQueryAngles() || op.getKeyAngles();
  const bool is_biased = op.getRelativeBias() || op.getGrid();
  if (has_norm) {
    if (!op.getNorm() || !op.getEpsilon() || !op.getQueryNormScale() || !op.getKeyNormScale())
      return std::unexpected("expected `norm`, `epsilon` and both norm scales together");
    DIECAST_RETURN_IF_ERROR(require_norm(*op.getNorm(), op.getQuery(), op.getQueryNormScale(),
                                         op.getQueryNormBias(), op.getHeads()));
    DIECAST_RETURN_IF_ERROR(
        require_norm(*op.getNorm(), op.getKey(), op.getKeyNormScale(), op.getKeyNormBias(), op.getHeads()));
  }
  if (is_rotated) {
    DIECAST_RETURN_IF_ERROR(require_angles(op.getQuery(), op.getQueryAngles(), op.getAxis(), op.getHeads()));
    DIECAST_RETURN_IF_ERROR(require_angles(op.getKey(), op.getKeyAngles(), op.getAxis(), op.getHeads()));
  }
  if (is_biased) DIECAST_RETURN_IF_ERROR(require_relative_bias(op));
  if (is_biased || op.getMask())
    DIECAST_RETURN_IF_ERROR(require_same_shape("a query for each key", op.getQuery(), op.getKey()));
  return has_norm || is_rotated || is_biased || op.getMask();
}

// There may be fewer queries than keys, and they may broadcast over sequences.
InferredType infer_attention_type(Value query, Value key, int64_t axis, int64_t heads) {
  DIECAST_RETURN_IF_ERROR(require_token_axis(query, axis));
  DIECAST_RETURN_IF_ERROR(require_heads(query, heads));
  const auto index = static_cast<int>(axis);
  return broadcast({query, key}, index).transform([&](TensorType type) {
    return type.with_axis(index, get_type(query).getAxes()[axis]);
  });
}

std::expected<int64_t, std::string> get_context_width(Value tokens, Value projection, int64_t axis,
                                                      int64_t heads) {
  const TensorType type = get_type(projection);
  DIECAST_RETURN_IF_ERROR(require_token_axis(tokens, axis));
  DIECAST_RETURN_IF_ERROR(require(type.rank() == 2 && type.width() * heads == get_type(tokens).width(),
                                  "a `projection` of [features, head width]", {tokens, projection}));
  return heads * type.size(0) * (type.width() + 1);
}

InferredType infer_reduced_type(Value input, int64_t axis) {
  DIECAST_RETURN_IF_ERROR(require_token_axis(input, axis));
  return get_type(input).with_size(static_cast<int>(axis), 1);
}

Check require_feature_map(Value value) {
  return require(get_type(value).rank() == 4, "[batch, sequences, rows, features]", value);
}

// One token for each pair of the feature map's rows.
InferredType get_pairs(Value feature_map, int64_t width) {
  DIECAST_RETURN_IF_ERROR(require_feature_map(feature_map));
  return get_type(feature_map).with_axis(1, get_type(feature_map).getAxes()[2]).with_width(width);
}

bool is_vector(Value value, int64_t width) {
  return get_type(value).rank() == 1 && get_type(value).width() == width;
}

}  // namespace

LogicalResult append_inferred_type(StringRef op_name, std::optional<Location> location,
                                   const InferredType& type, SmallVectorImpl<Type>& types) {
  if (!type) return emitOptionalError(location, op_name, " ", type.error());
  types.push_back(*type);
  return success();
}

InferredType ScaleOp::infer_type(Adaptor op) { return get_type(op.getInput()); }
InferredType ActivationOp::infer_type(Adaptor op) { return get_type(op.getInput()); }
InferredType CopyOp::infer_type(Adaptor op) { return get_type(op.getInput()); }
InferredType AddOp::infer_type(Adaptor op) { return broadcast(op.getTerms()); }
InferredType MultiplyOp::infer_type(Adaptor op) { return broadcast(op.getOperands()); }
InferredType SeparationOp::infer_type(Adaptor op) { return broadcast(op.getOperands()); }
InferredType ReduceMeanOp::infer_type(Adaptor op) { return infer_reduced_type(op.getInput(), op.getAxis()); }
InferredType ReduceSumOp::infer_type(Adaptor op) { return infer_reduced_type(op.getInput(), op.getAxis()); }
InferredType SoftmaxOp::infer_type(Adaptor op) { return get_type(op.getInput()); }

InferredType TransposeOp::infer_type(Adaptor op) {
  DIECAST_RETURN_IF_ERROR(require_token_axis(op.getInput(), op.getFirst()));
  DIECAST_RETURN_IF_ERROR(require_token_axis(op.getInput(), op.getSecond()));
  Axes axes(get_type(op.getInput()).getAxes());
  std::swap(axes[op.getFirst()], axes[op.getSecond()]);
  return get_f32_tensor_type(axes);
}

InferredType PermuteOp::infer_type(Adaptor op) {
  const TensorType input = get_type(op.getInput());
  DIECAST_RETURN_IF_ERROR(
      require(std::ranges::is_permutation(op.getOrder(), llvm::to_vector(llvm::seq<int64_t>(input.rank()))),
              "an order with each axis once", op.getInput()));
  return get_f32_tensor_type(
      llvm::map_to_vector(op.getOrder(), [&](int64_t i) { return input.getAxes()[i]; }));
}

InferredType ResizeOp::infer_type(Adaptor op) {
  const TensorType input = get_type(op.getInput());
  DIECAST_RETURN_IF_ERROR(require(input.rank() == 3, "[height, width, features]", op.getInput()));
  return input.with_size(0, op.getHeight()).with_size(1, op.getWidth());
}

InferredType SliceOp::infer_type(Adaptor op) {
  const TensorType input = get_type(op.getInput());
  DIECAST_RETURN_IF_ERROR(require(op.getAxis() >= 0 && op.getAxis() < input.rank(),
                                  "an `axis` below the input's rank", op.getInput()));
  const AxisAttr axis = input.getAxes()[op.getAxis()];
  const int64_t min_size = axis.getBounded() ? 1 : axis.getSize();
  DIECAST_RETURN_IF_ERROR(
      require(op.getFirst() >= 0 && op.getCount() >= 1 && op.getFirst() + op.getCount() <= min_size,
              "a slice within the axis at its minimum size", op.getInput()));
  return input.with_size(static_cast<int>(op.getAxis()), op.getCount());
}

InferredType LinearOp::infer_type(Adaptor op) {
  const TensorType input = get_type(op.getInput());
  const TensorType matrix = get_type(op.getMatrix());
  DIECAST_RETURN_IF_ERROR(require(matrix.rank() == 2 && matrix.width() == input.width(),
                                  "a matrix as wide as its input", {op.getInput(), op.getMatrix()}));
  if (op.getNorm() || op.getEpsilon() || op.getNormScale() || op.getNormBias()) {
    if (!op.getNorm() || !op.getEpsilon() || !op.getNormScale())
      return std::unexpected("expected `norm`, `epsilon` and `norm_scale` together");
    DIECAST_RETURN_IF_ERROR(require_norm(*op.getNorm(), op.getInput(), op.getNormScale(), op.getNormBias()));
  }
  for (const Value epilogue_term : op.getEpilogueTerms()) {
    DIECAST_RETURN_IF_ERROR(require(get_type(epilogue_term).width() == matrix.size(0),
                                    "epilogue terms with a feature for each row of the matrix",
                                    {op.getMatrix(), epilogue_term}));
    DIECAST_RETURN_IF_ERROR(require_broadcasts_to(epilogue_term, op.getInput()));
  }
  return input.with_width(matrix.size(0));
}

InferredType GemmOp::infer_type(Adaptor op) {
  const TensorType matrix = get_type(op.getMatrix());
  const TensorType result = get_type(op.getInput()).with_width(matrix.size(0));
  DIECAST_RETURN_IF_ERROR(require(matrix.rank() == 2 && matrix.width() == get_type(op.getInput()).width(),
                                  "a matrix as wide as its input", {op.getInput(), op.getMatrix()}));
  DIECAST_RETURN_IF_ERROR(require(!op.getBias() || is_vector(op.getBias(), result.width()),
                                  "a bias with an entry for each row of the matrix", op.getOperands()));
  DIECAST_RETURN_IF_ERROR(require(!op.getResidual() || have_same_shapes(op.getResidual().getType(), result),
                                  "a residual in the shape of its result", op.getOperands()));
  DIECAST_RETURN_IF_ERROR(require(
      !op.getGate() ||
          (have_same_shapes(op.getGate().getType(), result) && op.getActivation() && !op.getResidual()),
      "a gate in the shape of its result, with an activation and without a residual", op.getOperands()));
  return result;
}

InferredType NormalizeOp::infer_type(Adaptor op) {
  DIECAST_RETURN_IF_ERROR(require_norm(op.getKind(), op.getInput(), op.getNormScale(), op.getNormBias()));
  return get_type(op.getInput());
}

InferredType ConcatOp::infer_type(Adaptor op) {
  const int axis = static_cast<int>(op.getAxis());
  const InferredType common = broadcast(op.getParts(), axis);
  if (!common) return common;
  DIECAST_RETURN_IF_ERROR(
      require(axis >= 0 && axis < common->rank(), "an `axis` below the operands' rank", op.getParts()));
  int64_t size = 0;
  for (const Value part : op.getParts()) {
    DIECAST_RETURN_IF_ERROR(
        require(get_type(part).rank() == common->rank(), "operands of equal rank", op.getParts()));
    DIECAST_RETURN_IF_ERROR(
        require(!get_type(part).getAxes()[axis].getBounded(), "a fixed size along its axis", part));
    size += get_type(part).size(axis);
  }
  const TensorType result =
      common->with_axis(axis, get_fixed_axis(common->getContext(), size, op.getAxisName()));
  if (!op.getPositions()) return result;
  const TensorType positions = get_type(op.getPositions());
  DIECAST_RETURN_IF_ERROR(require(positions.rank() == result.rank() && positions.size(axis) == size &&
                                      positions.width() == result.width(),
                                  "`positions` with a row for each token along `axis`", op.getOperands()));
  return result;
}

InferredType SinusoidOp::infer_type(Adaptor op) {
  DIECAST_RETURN_IF_ERROR(require(
      op.getFirst() >= 0 && op.getFirst() + 2 * get_type(op.getFrequencies()).width() <= op.getWidth(),
      "a `width` of at least two columns for each frequency", op.getFrequencies()));
  return get_f32_tensor_type(get_type(op.getPositions()).with_width(op.getWidth()).getAxes());
}

InferredType FirstOnlyOp::infer_type(Adaptor op) {
  const TensorType input = get_type(op.getInput());
  DIECAST_RETURN_IF_ERROR(require_token_axis(op.getInput(), op.getAxis()));
  DIECAST_RETURN_IF_ERROR(
      require(input.getAxes()[op.getAxis()].is_unit(), "an axis of size 1", op.getInput()));
  return input.with_axis(static_cast<int>(op.getAxis()), op.getExtent());
}

InferredType PatchesOp::infer_type(Adaptor op) {
  const TensorType image = get_type(op.getImage());
  const int64_t patch_row_count = op.getChannels() * op.getPatchHeight();
  const int64_t width = op.getPatchWidth();
  DIECAST_RETURN_IF_ERROR(
      require(image.rank() == 3 && patch_row_count >= 1 && image.size(1) % op.getChannels() == 0,
              "[batch, channels · height, width]", op.getImage()));
  DIECAST_RETURN_IF_ERROR(require(width >= 1 && image.size(1) >= patch_row_count && image.width() >= width,
                                  "an image of at least one patch", op.getImage()));
  const int64_t count = image.size(1) / patch_row_count * (image.width() / width);
  return image.with_axis(1, get_fixed_axis(image.getContext(), count, "patch_count"))
      .with_width(patch_row_count * width);
}

InferredType AttentionOp::infer_type(Adaptor op) {
  const std::optional<int64_t> across = op.getAcross();
  if (across.has_value() != op.getTie().has_value())
    return std::unexpected("expected `across` and `tie` together");
  if (across == op.getAxis()) return std::unexpected("expected `across` to differ from `axis`");
  if (across) DIECAST_RETURN_IF_ERROR(require_token_axis(op.getKey(), *across));
  DIECAST_RETURN_IF_ERROR(require_same_shape("keys and values of equal shape", op.getKey(), op.getValue()));
  const InferredType mixed = infer_attention_type(op.getQuery(), op.getKey(), op.getAxis(), op.getHeads());
  if (!mixed) return mixed;
  DIECAST_RETURN_IF_ERROR(check_scoring(op));
  if (across && *check_scoring(op))
    return std::unexpected("expected no norm, angles, bias or mask together with `tie`");
  return mixed;
}

InferredType AttentionMapOp::infer_type(Adaptor op) {
  const InferredType mixed = infer_attention_type(op.getQuery(), op.getKey(), op.getAxis(), op.getHeads());
  if (!mixed) return mixed;
  DIECAST_RETURN_IF_ERROR(check_scoring(op));
  const int axis = static_cast<int>(op.getAxis());
  const AxisAttr queries = mixed->getAxes()[axis];
  const AxisAttr keys = get_type(op.getKey()).getAxes()[axis];
  DIECAST_RETURN_IF_ERROR(
      require(!queries.getBounded() && !keys.getBounded(), "a fixed size along its axis", op.getOperands()));
  return mixed->with_size(axis, op.getHeads() * queries.getSize()).with_width(keys.getSize());
}

InferredType WeighSequencesOp::infer_type(Adaptor op) {
  DIECAST_RETURN_IF_ERROR(require_token_axis(op.getInput(), op.getAxis()));
  DIECAST_RETURN_IF_ERROR(require_heads(op.getInput(), op.getHeads()));
  DIECAST_RETURN_IF_ERROR(require_same_shape("an input and keys of equal shape", op.getInput(), op.getKey()));
  return broadcast(op.getOperands());
}

InferredType PerformerContextOp::infer_type(Adaptor op) {
  DIECAST_RETURN_IF_ERROR(require_same_shape("keys and values of equal shape", op.getKey(), op.getValue()));
  return get_context_width(op.getKey(), op.getProjection(), op.getAxis(), op.getHeads())
      .transform([&](int64_t width) {
        return get_type(op.getKey()).with_size(static_cast<int>(op.getAxis()), 1).with_width(width);
      });
}

InferredType PerformerReadOp::infer_type(Adaptor op) {
  const auto width = get_context_width(op.getQuery(), op.getProjection(), op.getAxis(), op.getHeads());
  DIECAST_RETURN_IF_ERROR(width);
  DIECAST_RETURN_IF_ERROR(require(get_type(op.getContextState()).width() == *width,
                                  "a context that was accumulated with the same `projection`",
                                  {op.getContextState(), op.getProjection()}));
  return get_type(op.getQuery());
}

InferredType SoftmaxPoolOp::infer_type(Adaptor op) {
  DIECAST_RETURN_IF_ERROR(
      require(have_same_shapes(get_type(op.getInput()).with_width(1), op.getScores().getType()),
              "one score for each token", op.getOperands()));
  return infer_reduced_type(op.getInput(), op.getAxis());
}

InferredType LookupOp::infer_type(Adaptor op) {
  const TensorType indices = get_type(op.getIndices());
  DIECAST_RETURN_IF_ERROR(require(indices.getElement().isInteger() && indices.width() == 1,
                                  "one index for each token", op.getIndices()));
  DIECAST_RETURN_IF_ERROR(
      require(get_type(op.getTable()).rank() == 2, "a table of [rows, features]", op.getTable()));
  return get_f32_tensor_type(indices.with_width(get_type(op.getTable()).width()).getAxes());
}

InferredType MomentsOp::infer_type(Adaptor op) {
  const InferredType type = infer_reduced_type(op.getInput(), op.getAxis());
  if (!type) return type;
  DIECAST_RETURN_IF_ERROR(
      require(!op.getMerges() || type->width() % 2 == 0, "a variance for each mean", op.getInput()));
  return op.getMerges() ? *type : type->with_width(2 * type->width());
}

InferredType StandardizeOp::infer_type(Adaptor op) {
  const TensorType input = get_type(op.getInput());
  DIECAST_RETURN_IF_ERROR(require_norm(Norm::layer, op.getInput(), op.getNormScale(), op.getNormBias()));
  DIECAST_RETURN_IF_ERROR(require_broadcasts_to(op.getMoments(), op.getInput()));
  DIECAST_RETURN_IF_ERROR(require(get_type(op.getMoments()).width() == 2 * input.width(),
                                  "a mean and a variance for each feature",
                                  {op.getInput(), op.getMoments()}));
  return input;
}

InferredType ConvolutionOp::infer_type(Adaptor op) {
  const TensorType filter = get_type(op.getFilter());
  DIECAST_RETURN_IF_ERROR(require_feature_map(op.getInput()));
  DIECAST_RETURN_IF_ERROR(require(
      filter.rank() == 2 && filter.width() == 9 * get_type(op.getInput()).width() && op.getDilation() >= 1,
      "a filter with nine taps for each feature, and a positive `dilation`", op.getOperands()));
  return get_type(op.getInput()).with_width(filter.size(0));
}

InferredType OuterProductOp::infer_type(Adaptor op) {
  const TensorType left = get_type(op.getLeft()), right = get_type(op.getRight()),
                   matrix = get_type(op.getMatrix());
  const int64_t outer_width = left.width() * right.width();
  DIECAST_RETURN_IF_ERROR(require(have_same_extents(left.tokens(), right.tokens()),
                                  "operands with the same tokens", {op.getLeft(), op.getRight()}));
  DIECAST_RETURN_IF_ERROR(require(
      matrix.rank() == 2 && matrix.width() == outer_width && is_vector(op.getBias(), matrix.size(0)),
      "a matrix with a column for each element of the outer product, and its bias", op.getOperands()));
  DIECAST_RETURN_IF_ERROR(require(
      op.getNorm().size() == (op.getEpsilon() ? 2 : 0) &&
          llvm::all_of(op.getNorm(), [&](Value vector) { return is_vector(vector, outer_width); }),
      "`epsilon` with a norm scale and bias of the matrix's width, or none of them", op.getOperands()));
  return get_pairs(op.getLeft(), matrix.size(0));
}

InferredType TiedMapOp::infer_type(Adaptor op) {
  DIECAST_RETURN_IF_ERROR(require_same_shape("queries and keys of equal shape", op.getQuery(), op.getKey()));
  DIECAST_RETURN_IF_ERROR(require_heads(op.getQuery(), op.getHeads()));
  return get_pairs(op.getQuery(), op.getHeads());
}

InferredType GivenAttentionOp::infer_type(Adaptor op) {
  const int64_t heads = get_type(op.getScores()).width();
  const InferredType pairs = get_pairs(op.getValue(), heads);
  if (!pairs) return pairs;
  DIECAST_RETURN_IF_ERROR(require(have_same_shapes(*pairs, op.getScores().getType()),
                                  "scores for each pair of rows", op.getOperands()));
  DIECAST_RETURN_IF_ERROR(require_heads(op.getValue(), heads));
  return get_type(op.getValue());
}

#undef DIECAST_RETURN_IF_ERROR

}  // namespace diecast::nn
