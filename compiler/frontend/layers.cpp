// Lowers a list of layers, and the layer kinds that have no separate file.
#include "compiler/frontend/builder.h"

namespace diecast {

using mlir::Value;

namespace {

nn::Activation parse_activation(const Node& kind) {
  return nn::symbolizeActivation(kind.text()).value_or(nn::Activation::none);
}

// A bare matrix of [inputs, outputs], as in `x @ matrix`.
TensorValue lower_transposed_linear(const Layer& layer, const TensorValue& x) {
  if (layer["bias"].flag() || layer.keys.has("factor"))
    layer["transposed"].reject(
        "\"transposed\" cannot be combined with a bias or \"factor\"; set \"bias\": false, and remove "
        "\"factor\"");
  const std::string label = layer.label("dense");
  const Value stored =
      layer.weight(label, layer["weights"].text(), nn::Init::matrix, {x.width(), layer["width"].integer()});
  const Value matrix = layer.make<nn::PermuteOp>(label, stored, llvm::ArrayRef<int64_t>{1, 0});
  return x.with(layer.make<nn::LinearOp>(label, x.value, matrix, mlir::ValueRange()));
}

TensorValue lower_linear(const Layer& layer, const TensorValue& x) {
  if (layer["transposed"].flag()) return lower_transposed_linear(layer, x);
  return x.with(layer.linear(layer.label("dense"), x.value, layer["width"].integer(), layer["weights"].text(),
                             layer["bias"].flag()));
}

// `option` is the layer's key that holds the weight's name.
Value norm_weight(const Layer& layer, const TensorValue& x, const std::string& option, nn::Init init) {
  const std::string key = weight_key(layer["weights"].text(), layer[option].text());
  return layer.weight(layer.label("norm") + "_" + nn::stringifyInit(init).str(), key, init, {x.width()});
}

TensorValue lower_norm(const Layer& layer, const TensorValue& x) {
  const Value norm_scale = norm_weight(layer, x, "gain", nn::Init::scale);
  const Value norm_bias = layer["shift"].json().is_string()
                              ? norm_weight(layer, x, "shift", nn::Init::bias)
                              : layer.zeros(layer.label("norm") + "_bias", x.width());
  return x.with(layer.norm(layer.label("norm"), x.value, {nn::Norm::layer, norm_scale, norm_bias}));
}

TensorValue lower_rms_norm(const Layer& layer, const TensorValue& x) {
  const Value norm_scale = norm_weight(layer, x, "gain", nn::Init::scale);
  return x.with(layer.norm(layer.label("norm"), x.value, {nn::Norm::rms, norm_scale, /*norm_bias=*/nullptr}));
}

TensorValue lower_activation(const Layer& layer, const TensorValue& x) {
  return x.with(
      layer.make<nn::ActivationOp>(layer.label("activated"), x.value, parse_activation(layer["kind"])));
}

TensorValue lower_softmax(const Layer& layer, const TensorValue& x) {
  return x.with(layer.make<nn::SoftmaxOp>(layer.label("probabilities"), x.value));
}

TensorValue lower_sum_features(const Layer& layer, const TensorValue& x) {
  const int64_t first = layer["first"].integer();
  const int64_t count = layer.keys.has("count") ? layer["count"].integer() : x.width() - first;
  if (count < 1 || first + count > x.width())
    layer["first"].reject("{} features from index {} are out of range; the input has {}", count, first,
                          x.width());
  if (x.axes.empty())
    layer.keys.reject("the sum would have no token axis left; put this layer before the pooling");
  const std::string label = layer.label("sum");
  // A GEMM with a row of zeros and ones.
  llvm::SmallVector<Value> runs;
  for (const auto& [length, value] : {std::pair(first, 0), {count, 1}, {x.width() - first - count, 0}}) {
    if (length > 0) runs.push_back(layer.filled(label, {1, length}, value));
  }
  const Value sum = layer.linear(label, x.value, {layer.make<nn::ConcatOp>(label, runs, 1, ""), nullptr});
  return {sum, {}, TensorValue::Kind::kOutputOnly, nn::get_f32_tensor_type(x.get_public_shape().tokens())};
}

TensorValue lower_scale(const Layer& layer, const TensorValue& x) {
  const Value norm_scale =
      layer.weight(layer.label("scale"), layer["weights"].text(), nn::Init::scale, {x.width()});
  return x.with(layer.make<nn::MultiplyOp>(layer.part("scaled"), x.value, norm_scale));
}

TensorValue lower_feed_forward(const Layer& layer, const TensorValue& x) {
  const bool gated = layer["gated"].flag(), bias = layer["bias"].flag();
  const bool in_two_matrices = layer["up"].json().is_array();
  if (in_two_matrices && !gated)
    layer["up"].reject("two matrices require \"gated\": true; set it, or name one matrix");
  const Layer widening = layer.with_purpose("hidden layer");
  const auto up = [&](const char* role, int64_t half) {
    const Node weights = in_two_matrices ? layer["up"].items()[half] : layer["up"];
    const Layer::Partition partition =
        gated && !in_two_matrices ? Layer::Partition{half, 2} : Layer::Partition{0, 1};
    return widening.linear(layer.part(role), x.value, layer["hidden"].integer(), weights.text(), bias,
                           partition);
  };
  Value hidden =
      widening.make<nn::ActivationOp>(layer.part(gated ? "gate" : "hidden"), up(gated ? "gate" : "up", 0),
                                      parse_activation(layer["activation"]));
  if (gated)
    hidden = layer.with_purpose("gating").make<nn::MultiplyOp>(layer.part("hidden"), hidden, up("up", 1));
  const TensorValue units = lower_inner_layers(layer, x.with(hidden));
  return units.with(layer.with_purpose("output layer")
                        .linear(layer.part("down"), units.value, x.width(), layer["down"].text(), bias));
}

// Reshapes `out` to have the hidden axes of `in`. Rejects it unless their user-visible shapes are equal.
Value get_in_shape(const Layer& layer, const TensorValue& in, const TensorValue& out) {
  if (out.kind != in.kind ||
      !nn::have_same_extents(in.get_public_shape().getAxes(), out.get_public_shape().getAxes())) {
    layer["layers"].reject("the layers return {}; expected their input shape {}", out.format_shape(),
                           in.format_shape());
  }
  return in.type().rank() == out.type().rank() && in.axes == out.axes
             ? out.value
             : layer.reshape(out.value, in.type().getAxes());
}

TensorValue lower_residual(const Layer& layer, const TensorValue& x) {
  const std::string outer = layer.scope.label;
  if (layer.keys.has("name")) layer.scope.label = layer["name"].text();
  const TensorValue branch = lower_layers(layer["layers"], layer.scope, x);
  layer.scope.label = outer;
  const llvm::SmallVector<Value> terms = {x.value, get_in_shape(layer, x, branch)};
  return x.with(layer.with_purpose("the residual").make<nn::AddOp>(layer.part("residual"), terms));
}

// The additional loop-carried tensors of a repeat: the name of each at the start of a block, and at its end.
std::vector<std::pair<Node, Node>> get_loop_carried(const Layer& repeat) {
  std::vector<std::pair<Node, Node>> names;
  for (const Node& both : repeat["carries"].items()) names.emplace_back(both.items()[0], both.items()[1]);
  return names;
}

// The values that a block yields, in the shapes of `starts`.
llvm::SmallVector<Value> lower_block(const Layer& repeat, llvm::ArrayRef<TensorValue> starts) {
  llvm::SmallVector<Value> ends = {
      get_in_shape(repeat, starts[0], lower_layers(repeat["layers"], repeat.scope, starts[0]))};
  for (const auto& [names, start] : llvm::zip(get_loop_carried(repeat), starts.drop_front()))
    ends.push_back(get_in_shape(repeat, start, repeat.named(names.second, TensorValue::Kind::kFeatures)));
  return ends;
}

TensorValue lower_loop(const Layer& layer, const TensorValue& x) {
  const std::vector<std::pair<Node, Node>> carried = get_loop_carried(layer);
  llvm::SmallVector<TensorValue> starts = {x};
  for (const auto& names : carried) starts.push_back(layer.named(names.first, TensorValue::Kind::kFeatures));
  const auto inputs = llvm::map_to_vector(starts, [](const TensorValue& start) { return start.value; });
  auto repeat = nn::RepeatOp::create(layer.scope.builder, layer.location(layer.label("blocks")),
                                     mlir::ValueRange(inputs).getTypes(), inputs, layer["first"].integer(),
                                     layer["count"].integer());

  Scope body = layer.scope;  // names defined in a block are local to it
  mlir::Block* const block = body.builder.createBlock(&repeat.getRegion());
  for (TensorValue& start : starts) start.value = block->addArgument(start.type(), repeat.getLoc());
  for (const auto& [names, start] : llvm::zip(carried, llvm::drop_begin(starts)))
    body.named[names.first.text()] = start;
  nn::YieldOp::create(body.builder, repeat.getLoc(), lower_block(Layer(layer.keys, body, "blocks"), starts));

  for (const auto& [i, names] : llvm::enumerate(carried))
    layer.define(names.second, starts[i + 1].with(repeat.getResult(i + 1)));
  return x.with(repeat.getResult(0));
}

TensorValue lower_repeat(const Layer& layer, const TensorValue& x) {
  Scope& scope = layer.scope;
  if (scope.in_repeat) layer.keys.reject("repeats cannot be nested; unroll the inner one");
  scope.in_repeat = true;
  TensorValue result;
  if (layer["count"].integer() == 1) {
    scope.block = layer["first"].integer();
    result = lower_layers(layer["layers"], scope, x);
    scope.block.reset();
  } else {
    result = lower_loop(layer, x);
  }
  scope.in_repeat = false;
  return result;
}

Value select(const Layer& layer, const TensorValue& x, const Node& first, std::optional<int64_t> count) {
  const int axis = x.axis(layer["axis"]);
  const nn::AxisAttr full_axis = x.type().getAxes()[axis];
  const int64_t selected_count = count.value_or(full_axis.getSize() - first.integer());
  if (full_axis.getBounded() && (first.integer() != 0 || count != 1)) {
    first.reject(
        "a bounded axis guarantees only token 0; select only that token, or give the axis a fixed size");
  }
  if (selected_count < 1 || first.integer() + selected_count > full_axis.getSize())
    first.reject("{} tokens from index {} are out of range; the axis has {}", selected_count, first.integer(),
                 full_axis.getSize());
  return layer.slice(x.value, axis, first.integer(), selected_count);
}

TensorValue lower_select(const Layer& layer, const TensorValue& x) {
  return x.with(select(layer, x, layer["first"],
                       layer.keys.has("count") ? std::optional(layer["count"].integer()) : std::nullopt));
}

TensorValue lower_pool(const Layer& layer, const TensorValue& x) {
  const int axis = x.axis(layer["axis"]);
  const bool is_single = x.type().getAxes()[axis].is_unit();
  if (layer.keys.has("layers") != (layer["kind"] == "softmax")) {
    layer.keys.reject(
        "\"layers\" is required for softmax pooling, where it scores each token, and is not allowed for "
        "other kinds");
  }
  TensorValue pooled = x;
  llvm::erase(pooled.axes, axis);
  if (layer["kind"] == "token") {
    pooled.value = select(layer, x, layer["index"], 1);
  } else if (layer["kind"] == "sum") {
    if (!is_single) pooled.value = layer.make<nn::ReduceSumOp>(layer.label("pooled"), x.value, axis);
  } else if (layer["kind"] == "mean") {
    if (!is_single) pooled.value = layer.make<nn::ReduceMeanOp>(layer.label("pooled"), x.value, axis);
  } else {
    const TensorValue scores = lower_layers(layer["layers"], layer.scope, x);
    if (scores.kind != x.kind ||
        !nn::have_same_extents(scores.type().getAxes(), x.type().with_width(1).getAxes())) {
      layer["layers"].reject(
          "the layers return {}; expected one score for each token of {}, so end them with a linear of width "
          "1",
          scores.format_shape(), x.format_shape());
    }
    if (!is_single)
      pooled.value = layer.make<nn::SoftmaxPoolOp>(layer.label("pooled"), x.value, scores.value, axis);
  }
  return pooled;
}

// Aligns `other` with the axes of x: its first axis is the batch, and the rest match x's trailing axes.
// Returns null if the shapes are incompatible.
Value align_axes(const Layer& layer, const TensorValue& x, const TensorValue& other) {
  if (nn::have_same_extents(x.type().tokens(), other.type().tokens())) return other.value;
  if (other.axes.size() > x.axes.size()) return nullptr;
  nn::Axes axes(x.type().rank(), nn::get_fixed_axis(layer.context(), 1));
  axes.back() = other.type().getAxes().back();
  for (const auto [i, other_axis] : llvm::enumerate(other.axes)) {
    const int axis = x.axes[i == 0 ? 0 : i + x.axes.size() - other.axes.size()];
    axes[axis] = other.type().getAxes()[other_axis];
    if (!nn::have_same_extents(axes[axis], x.type().getAxes()[axis])) return nullptr;
  }
  return layer.reshape(other.value, axes);
}

TensorValue lower_combine(const Layer& layer, const TensorValue& x) {
  const Value other = align_axes(layer, x, layer.named(layer["with"], TensorValue::Kind::kFeatures));
  const bool concat = layer["kind"] == "concat";
  if (!other || (!concat && x.width() != nn::get_type(other).width())) {
    layer["with"].reject("its shape does not match the input {}; expected the same {}", x.format_shape(),
                         concat ? "tokens" : "shape");
  }
  const llvm::SmallVector<Value> both = {x.value, other};
  const std::string label = layer.label("combined");
  if (concat) return x.with(layer.make<nn::ConcatOp>(label, both, x.type().rank() - 1, ""));
  if (layer["kind"] == "add") return x.with(layer.make<nn::AddOp>(label, both));
  return x.with(layer.make<nn::MultiplyOp>(label, x.value, other));
}

struct LayerKind {
  TensorValue (*lower)(const Layer& layer, const TensorValue& x);
  const char* noun;
  TensorValue::Kind takes = TensorValue::Kind::kFeatures;
};

}  // namespace

TensorValue lower_inner_layers(const Layer& layer, const TensorValue& x) {
  if (!layer.keys.has("layers")) return x;
  const TensorValue result = lower_layers(layer["layers"], layer.scope, x);
  if (result.kind != x.kind)
    layer["layers"].reject("the layers return {}; expected features", format_kind(result.kind));
  return result;
}

TensorValue lower_layers(const Node& layers, Scope& scope, TensorValue x) {
  static const std::map<std::string, LayerKind> kinds = {
      {"patch_embedding", {lower_patch_embedding, "patch embedding", TensorValue::Kind::kImage}},
      {"lookup", {lower_lookup, "embedding", TensorValue::Kind::kIndex}},
      {"tokens", {lower_tokens, "insertion"}},
      {"positions", {lower_positions, "position embedding"}},
      {"sine_positions", {lower_sine_positions, "position encoding"}},
      {"pairs", {lower_pairs, "pair features"}},
      {"outer_product", {lower_outer_product, "outer product"}},
      {"pair_features", {lower_pair_features, "pair features"}},
      {"pair_positions", {lower_pair_positions, "position encoding"}},
      {"linear", {lower_linear, "projection"}},
      {"convolution", {lower_convolution, "convolution"}},
      {"instance_norm", {lower_instance_norm, "instance norm"}},
      {"norm", {lower_norm, "norm"}},
      {"rms_norm", {lower_rms_norm, "norm"}},
      {"activation", {lower_activation, "activation"}},
      {"softmax", {lower_softmax, "softmax"}},
      {"sum_features", {lower_sum_features, "sum"}},
      {"gain", {lower_scale, "layer scale"}},
      {"feed_forward", {lower_feed_forward, "feed-forward"}},
      {"attention", {lower_attention, "attention"}},
      {"given_attention", {lower_given_attention, "attention"}},
      {"weigh_lines", {lower_weigh_sequences, "sequence weights"}},
      {"transpose", {lower_transpose, "transposition"}},
      {"symmetrize", {lower_symmetrize, "symmetrization"}},
      {"residual", {lower_residual, "residual connection"}},
      {"repeat", {lower_repeat, "blocks"}},
      {"select", {lower_select, "selection"}},
      {"pool", {lower_pool, "pooling"}},
      {"combine", {lower_combine, "combination"}}};
  for (const Node& keys : layers.items()) {
    const LayerKind& kind = kinds.at(keys["layer"].text());
    const Layer layer(keys, scope, kind.noun);
    if (keys.has("from")) x = layer.named(keys["from"], kind.takes);
    if (x.kind != kind.takes)
      keys.reject("this layer takes {}, but its input is {}; set \"from\"", format_kind(kind.takes),
                  format_kind(x.kind));
    x = kind.lower(layer, x);
    if (keys.has("as")) layer.define(keys["as"], x);
  }
  return x;
}

}  // namespace diecast
