// The layers that make or extend the features of each pair (i, j) of tokens.
#include "compiler/frontend/builder.h"

namespace diecast {

using mlir::Value;

namespace {

// The two token axes (i, j) of a pair tensor.
std::array<int, 2> get_pair_axes(const Layer& layer, const TensorValue& x) {
  const llvm::ArrayRef<nn::AxisAttr> tokens = x.type().tokens();
  const int last = static_cast<int>(tokens.size()) - 1;
  if (x.axes.size() != tokens.size() || last < 2 || !nn::have_same_extents(tokens[last - 1], tokens[last])) {
    layer.keys.reject(
        "the input has shape {}; expected [batch, ..., n, n, features], so put this layer before any pooling",
        x.format_shape());
  }
  return {last - 1, last};
}

// The index input, along one axis of the pairs.
Value get_index_along(const Layer& layer, nn::TensorType of_pairs, int axis) {
  const TensorValue index = layer.named(layer["index"], TensorValue::Kind::kIndex);
  const llvm::ArrayRef<nn::AxisAttr> index_axes = index.type().getAxes(), pairs = of_pairs.getAxes();
  if (!nn::have_same_extents(index.type().tokens(), {pairs[0], pairs[axis]})) {
    layer["index"].reject(
        "the index has shape {}; expected [batch, n] for pairs of [batch, ..., n, n], with the same "
        "dimensions",
        index.format_shape());
  }
  nn::Axes axes(pairs.size(), nn::get_fixed_axis(layer.context(), 1));
  axes[0] = index_axes[0];
  axes[axis] = index_axes[1];
  return layer.reshape(index.value, axes);
}

// The features of i and those of j, as two parts of pairs whose last token axes are i and j.
llvm::SmallVector<Value> make_pair_operands(const Layer& layer, const TensorValue& single) {
  const int i = single.type().rank() - 2;
  llvm::SmallVector<Value> parts;
  for (const int missing : {i + 1, i}) {
    nn::Axes axes(single.type().getAxes());
    axes.insert(axes.begin() + missing, nn::get_fixed_axis(layer.context(), 1));
    parts.push_back(layer.reshape(single.value, axes));
  }
  return parts;
}

// Concatenates the parts, followed by the separation of the two indices if the layer names an index.
Value join_pair_features(const Layer& layer, llvm::SmallVector<Value> parts, nn::TensorType pairs) {
  const int j = pairs.rank() - 2;
  if (layer.keys.has("index")) {
    parts.push_back(layer.with_purpose("the distance between two indices")
                        .make<nn::SeparationOp>(layer.part("distance"), get_index_along(layer, pairs, j - 1),
                                                get_index_along(layer, pairs, j)));
  }
  return layer.make<nn::ConcatOp>(layer.label("features"), parts, j + 1, "");
}

}  // namespace

TensorValue lower_pairs(const Layer& layer, const TensorValue& x) {
  if (x.axes.size() < 2 || x.axes.size() > 4)
    layer.keys.reject("the input has shape {}; expected [batch, ..., n, features], with at most 5 axes",
                      x.format_shape());
  const TensorValue single = layer.compact(x);
  nn::Axes axes(single.type().getAxes());
  axes.insert(axes.end() - 1, single.type().tokens().back());
  const nn::TensorType pairs = nn::get_f32_tensor_type(axes);
  return {join_pair_features(layer, make_pair_operands(layer, single), pairs),
          llvm::to_vector(llvm::seq(pairs.rank() - 1))};
}

TensorValue lower_pair_features(const Layer& layer, const TensorValue& x) {
  get_pair_axes(layer, x);
  llvm::SmallVector<Value> parts = {x.value};
  if (layer.keys.has("single")) {
    const TensorValue single = layer.named(layer["single"], TensorValue::Kind::kFeatures);
    if (!nn::have_same_extents(single.type().tokens(), x.type().tokens().drop_back())) {
      layer["single"].reject(
          "the tensor has shape {}; expected the tokens of the pairs {} without their last n",
          single.format_shape(), x.format_shape());
    }
    parts.append(make_pair_operands(layer, single));
  }
  return x.with(join_pair_features(layer, parts, x.type()));
}

TensorValue lower_pair_positions(const Layer& layer, const TensorValue& x) {
  const auto [i, j] = get_pair_axes(layer, x);
  if (x.width() % 4 != 0) layer.keys.reject("the width is {}; expected a multiple of 4", x.width());
  const int only = layer.keys.has("first_along") ? x.axis(layer["first_along"]) : -1;
  if (only == 0 || only >= i)
    layer["first_along"].reject("got axis {}; expected an axis between the batch and the pairs",
                                layer["first_along"].integer());
  const Value frequencies = layer.weight(layer.part("frequencies"), layer["weights"].text(),
                                         nn::Init::frequencies, {x.width() / 4});

  llvm::SmallVector<Value> terms = {x.value};
  for (const int axis : {i, j}) {
    const std::string label = layer.part(axis == i ? "position_i" : "position_j");
    Value code =
        layer.with_purpose(axis == i ? "sinusoids of the row index" : "sinusoids of the column index")
            .make<nn::SinusoidOp>(label, get_index_along(layer, x.type(), axis), frequencies,
                                  axis == i ? 0 : x.width() / 2, x.width());
    if (only >= 0 && !x.type().getAxes()[only].is_unit()) {
      code = layer.with_purpose("zeros for all indices but the first")
                 .make<nn::FirstOnlyOp>(label + "_if_first", code, only, x.type().getAxes()[only]);
    }
    terms.push_back(code);
  }
  return x.with(layer.with_purpose("the positions").make<nn::AddOp>("initial_residual", terms));
}

TensorValue lower_outer_product(const Layer& layer, const TensorValue& x) {
  constexpr int64_t kMaxOperandWidth = 128;
  const TensorValue left = as_feature_map(layer, x);
  const TensorValue right =
      layer.keys.has("with") ? layer.compact(layer.named(layer["with"], TensorValue::Kind::kFeatures)) : left;
  if (!nn::have_same_extents(left.type().tokens(), right.type().tokens()))
    layer["with"].reject("the tensor has shape {}; expected the same tokens as the input {}",
                         right.format_shape(), left.format_shape());
  if (const int64_t widest = std::max(left.width(), right.width()); widest > kMaxOperandWidth)
    layer.keys.reject("an operand has {} features; expected at most {}, so project it down first", widest,
                      kMaxOperandWidth);

  const std::string label = layer.label("outer_product");
  const int64_t outer_width = left.width() * right.width(), width = layer["width"].integer();
  llvm::SmallVector<Value> norm;
  mlir::FloatAttr epsilon;
  if (layer.keys.has("norm")) {
    const std::vector<Node> keys = layer["norm"].items();
    norm = {layer.weight(label + "_scale", keys[0].text(), nn::Init::scale, outer_width),
            layer.weight(label + "_bias", keys[1].text(), nn::Init::bias, outer_width)};
    epsilon = layer.scope.builder.getF64FloatAttr(layer["epsilon"].real());
  }
  const Dense projection =
      layer.dense(label, outer_width, width, layer["weights"].text(), layer["bias"].flag(), {0, 1});
  const Value bias = projection.bias ? projection.bias : layer.zeros(label + "_bias", width);
  const auto reduction =
      nn::ReductionAttr::get(layer.context(), *nn::symbolizeReduction(layer["kind"].text()));
  return left.with(layer.make<nn::OuterProductOp>(label, left.value, right.value, projection.matrix, bias,
                                                  norm, reduction, epsilon));
}

}  // namespace diecast
