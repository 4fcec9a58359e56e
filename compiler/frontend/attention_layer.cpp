// The attention layer, in each of its kinds.
#include <cmath>

#include "compiler/config/library_config.h"
#include "compiler/frontend/position_tables.h"

namespace diecast {

using mlir::Value;

namespace {

int64_t get_checked_head_width(const Node& error_node, const TensorValue& x, int64_t heads,
                               std::string_view hint) {
  if (x.width() % heads != 0)
    error_node.reject("{} heads do not divide the width {}; {}", heads, x.width(), hint);
  return x.width() / heads;
}

// Weights each sequence of `input` by the similarity of that sequence of x to the first. `prefixes` are the
// query's and the key's.
Value weigh_sequences(const Layer& layer, const std::string& label, Value input, const TensorValue& x,
                      int across, const Node& prefixes) {
  const std::vector<Node> weights = prefixes.items();
  const int64_t width = nn::get_type(input).width(), heads = layer["heads"].integer();
  const Layer projecting = layer.with_purpose("projections for the sequences' weights");
  const Value probe = projecting.linear(layer.part("first_sequence"), layer.slice(x.value, across, 0, 1),
                                        width, weights[0].text(), true);
  const Value keys = projecting.linear(layer.part("w"), x.value, width, weights[1].text(), true);
  if (x.type().getAxes()[across].is_unit()) return input;
  const double scale = 1 / std::sqrt(static_cast<double>(width) / static_cast<double>(heads));
  return layer.with_purpose("weighing each sequence")
      .make<nn::WeighSequencesOp>(label, input, probe, keys, across, heads, scale);
}

class Attention {
 public:
  Attention(const Layer& layer, const TensorValue& x)
      : layer_(layer), x_(x), axis_(x.axis(layer["axis"])), heads_(layer["heads"].integer()) {
    head_width_ =
        layer.keys.has("head_width")
            ? layer["head_width"].integer()
            : get_checked_head_width(layer["heads"], x, heads_, "change \"heads\", or set \"head_width\"");
    scale_ =
        layer.keys.has("scale") ? layer["scale"].real() : 1 / std::sqrt(static_cast<double>(head_width_));
  }

  TensorValue lower() const {
    const Node kind = layer_["kind"];
    const bool tied = kind == "tied" || kind == "soft_tied";
    const auto only_if = [&](const char* key, bool applies, bool required) {
      if (layer_.keys.has(key) && !applies)
        layer_[key].reject("{} attention does not take this key; remove it", kind.text());
      if (!layer_.keys.has(key) && applies && required)
        layer_.keys.reject("{} attention needs \"{}\"; add it", kind.text(), key);
    };
    only_if("across", tied, true);
    only_if("line_weights", kind == "soft_tied", true);
    only_if("projection", kind == "performer", !layer_["performer_opts"]["no_projection"].flag());
    only_if("scale", kind != "performer", false);
    only_if("probe", kind == "softmax", false);
    only_if("map_as", kind == "softmax", false);
    only_if("pairs_as", tied, false);
    only_if("qk_norm", kind == "softmax", false);
    for (const char* key : {"rotary", "relative_positions", "causal"}) {
      if (!is_on(layer_[key])) continue;
      only_if(key, kind == "softmax", false);
      if (layer_.keys.has("probe"))
        layer_[key].reject(
            "a probe has no token position, so this key cannot be combined with \"probe\"; remove one of the "
            "two");
    }

    const Value mixed = kind == "performer" ? build_performer()
                        : tied              ? build_tied_attention()
                                            : build_softmax_attention();
    TensorValue heads = lower_inner_layers(layer_, x_.with(mixed));
    if (!layer_.keys.has("output")) return heads;
    return heads.with(layer_.with_purpose("output projection")
                          .linear(layer_.part("out"), heads.value, x_.width(), layer_["output"].text(),
                                  layer_["output_bias"].flag()));
  }

 private:
  struct Projection {
    int64_t index;  // among the layer's matrices
    const char *label, *purpose;
  };
  static constexpr Projection kQuery{0, "q", "queries"}, kKey{1, "k", "keys"}, kValue{2, "v", "values"};

  // The options of an Nn_ScoringOp. Each is null where the layer has none.
  struct Scoring {
    NormWeights query_norm, key_norm;
    Value angles, bias;
  };

  // The last of the layer's matrices holds all the projections that are left.
  std::pair<Node, Layer::Partition> get_matrix(Projection which) const {
    const Node qkv = layer_["qkv"];
    const std::vector<Node> matrices = qkv.json().is_array() ? qkv.items() : std::vector{qkv};
    const int64_t last = std::ssize(matrices) - 1;
    if (which.index < last) return {matrices[which.index], {0, 1}};
    return {matrices[last], {which.index - last, 3 - last}};
  }

  Dense get_weights(Projection which, int64_t inputs) const {
    const std::string label = layer_.part(which.label);
    const int64_t width = heads_ * head_width_;
    const auto [matrix, partition] = get_matrix(which);
    if (matrix.json().is_null())
      matrix.reject("got null; only qkv[0] may be null, and only when \"probe\" is set");
    const Node biases = layer_["qkv_bias"];
    const Node bias = biases.json().is_array() ? biases.items()[which.index] : biases;
    Dense weights = layer_.dense(label, inputs, width, matrix.text(), bias.json() == true, partition);
    if (bias.json().is_string())
      weights.bias = layer_.weight(label + "_bias", bias.text(), nn::Init::bias, width);
    // With zeros for a missing bias, the three still merge into one GEMM.
    if (!weights.bias && biases.json().is_array()) weights.bias = layer_.zeros(label + "_bias", width);
    return weights;
  }

  // Kernels rotate adjacent features. Scores are invariant under a permutation that queries and keys share,
  // so features that pair with the other half of their head are interleaved in the weights.
  Value interleave_rotary_pairs(Value weights) const {
    if (!weights || layer_["rotary"]["layout"] != "halves") return weights;
    const nn::TensorType type = nn::get_type(weights);
    const int64_t rows = type.size(0);
    return layer_.shuffle(weights, {rows / head_width_, 2, head_width_ / 2, type.elements() / rows},
                          {0, 2, 1, 3});
  }

  Value project(Projection which, Value input) const {
    const Layer projecting = layer_.with_purpose(which.purpose);
    Dense weights = get_weights(which, nn::get_type(input).width());
    if (which.index != kValue.index)
      weights = {interleave_rotary_pairs(weights.matrix), interleave_rotary_pairs(weights.bias)};
    return projecting.linear(layer_.part(which.label), input, weights);
  }

  NormWeights get_norm(Projection which) const {
    const Node options = layer_["qk_norm"];
    const auto load = [&](const std::string& label, const std::string& key, nn::Init init) {
      return interleave_rotary_pairs(layer_.weight(label, key, init, head_width_));
    };
    return layer_.norm_weights(layer_.part(which.label) + "_norm", options["kind"],
                               options["weights"].items()[which.index].text(), load);
  }

  Scoring scoring() const {
    const nn::AxisAttr tokens = x_.type().getAxes()[axis_];
    Scoring scoring;
    if (layer_.keys.has("rotary")) {
      scoring.angles = layer_.for_all_blocks(
          [&] { return align_to_axis(layer_, x_, axis_, make_rotary_table(layer_, tokens, head_width_)); });
    }
    if (layer_.keys.has("qk_norm")) {
      scoring.query_norm = get_norm(kQuery);
      scoring.key_norm = get_norm(kKey);
    }
    if (layer_.keys.has("relative_positions")) {
      const auto table = [&] { return build_relative_table(layer_, tokens, heads_); };
      const bool is_per_block = layer_["relative_positions"]["weights"].json().dump().contains("{}");
      scoring.bias = is_per_block ? table() : layer_.for_all_blocks(table);
    }
    return scoring;
  }

  mlir::FloatAttr real(double value) const { return layer_.scope.builder.getF64FloatAttr(value); }
  mlir::IntegerAttr integer(int64_t value) const { return layer_.scope.builder.getI64IntegerAttr(value); }

  // Creates an Nn_ScoringOp from its op-specific arguments and the shared options.
  template <class Op, class... OpArguments>
  Value score(const char* purpose, const char* role, const Scoring& scoring, OpArguments... arguments) const {
    mlir::MLIRContext* const context = layer_.context();
    const auto& [query_norm, key_norm, angles, bias] = scoring;
    const auto norm = query_norm.norm_scale ? nn::NormAttr::get(context, query_norm.kind) : nullptr;
    const auto epsilon = norm ? real(layer_["qk_norm"]["epsilon"].real()) : nullptr;
    const auto grid =
        bias ? mlir::DenseI64ArrayAttr::get(context, layer_["relative_positions"]["grid"].pair()) : nullptr;
    const auto mask = layer_["causal"].flag() ? nn::MaskAttr::get(context, nn::Mask::causal) : nullptr;
    return layer_.with_purpose(purpose).make<Op>(
        layer_.part(role), arguments..., query_norm.norm_scale, query_norm.norm_bias, key_norm.norm_scale,
        key_norm.norm_bias, norm, epsilon, angles, angles, bias, grid, mask);
  }

  Value attend(Value q, Value k, Value v, const Scoring& scoring, mlir::IntegerAttr across = {},
               nn::TieAttr tie = {}) const {
    return score<nn::AttentionOp>("scores, softmax and the weighted sum of values", "mixed", scoring, q, k, v,
                                  integer(axis_), integer(heads_), real(scale_), across, tie);
  }

  Value queries() const {
    if (!layer_.keys.has("probe")) return project(kQuery, x_.value);
    const bool is_projected = !get_matrix(kQuery).first.json().is_null();
    llvm::SmallVector<int64_t> sizes(x_.type().rank(), 1);
    sizes.back() = is_projected ? x_.width() : heads_ * head_width_;
    const Value probe =
        layer_.weight(layer_.part("probe"), layer_["probe"].text(), nn::Init::embedding, sizes);
    return is_projected ? project(kQuery, probe) : probe;
  }

  Value build_softmax_attention() const {
    const Scoring options = scoring();
    const Value q = queries(), k = project(kKey, x_.value), v = project(kValue, x_.value);
    if (layer_.keys.has("map_as")) define_map(q, k, options);
    return attend(q, k, v, options);
  }

  void define_map(Value q, Value k, const Scoring& scoring) const {
    const llvm::ArrayRef<nn::AxisAttr> axes = x_.type().getAxes();
    if (axis_ != x_.axes.back() || axes[axis_].getBounded()) {
      layer_["map_as"].reject(
          "a map requires attention along the last token axis, with a fixed length; remove this key");
    }
    nn::Axes shape(x_.get_public_shape().getAxes().drop_back(2));
    shape.append({nn::get_fixed_axis(layer_.context(), heads_, "heads"), nn::get_type(q).getAxes()[axis_],
                  axes[axis_]});
    const Value map = score<nn::AttentionMapOp>("its probabilities", "map", scoring, q, k, integer(axis_),
                                                integer(heads_), real(scale_));
    layer_.define(layer_["map_as"],
                  {map, {}, TensorValue::Kind::kOutputOnly, nn::get_f32_tensor_type(shape)});
  }

  Value build_tied_attention() const {
    const int across = x_.axis(layer_["across"]);
    if (across == axis_)
      layer_["across"].reject("\"across\" and \"axis\" must be distinct; both are {}",
                              layer_["axis"].integer());
    const auto tie =
        nn::TieAttr::get(layer_.context(), layer_["kind"] == "soft_tied" ? nn::Tie::weighted : nn::Tie::even);
    if (layer_.keys.has("pairs_as")) return attend_through_pairs(across, tie);
    const Value unweighted = project(kQuery, x_.value), k = project(kKey, x_.value),
                v = project(kValue, x_.value);
    const Value q = apply_sequence_weights(unweighted, across);
    return x_.type().getAxes()[across].is_unit() ? attend(q, k, v, {})
                                                 : attend(q, k, v, {}, integer(across), tie);
  }

  Value apply_sequence_weights(Value q, int across) const {
    if (layer_["kind"] != "soft_tied") return q;
    return weigh_sequences(layer_, layer_.part("weighted_q"), q, x_, across, layer_["line_weights"]);
  }

  // Each projection is computed just before its use, to minimize live memory.
  Value attend_through_pairs(int across, nn::TieAttr tie) const {
    if (across != 1 || axis_ != 2)
      layer_["pairs_as"].reject("expected \"axis\": 2 and \"across\": 1; got {} and {}",
                                layer_["axis"].integer(), layer_["across"].integer());
    const Value q = apply_sequence_weights(project(kQuery, x_.value), across), k = project(kKey, x_.value);
    const Value pairs =
        layer_.with_purpose("scores and softmax")
            .make<nn::TiedMapOp>(layer_.part("probabilities"), q, k, integer(heads_), real(scale_), tie);
    layer_.define(layer_["pairs_as"], x_.with(pairs));
    const Value v = project(kValue, x_.value);
    return layer_.with_purpose("the weighted sum of values")
        .make<nn::GivenAttentionOp>(layer_.part("mixed"), pairs, v, nn::Given::probabilities);
  }

  Value build_projection_matrix(const Node& options) const {
    const std::string label = layer_.part("projection_matrix");
    if (options["no_projection"].flag()) {
      return layer_.make<nn::IdentityOp>(
          label, nn::get_f32_tensor_type(layer_.context(), {head_width_, head_width_}));
    }
    const auto d = static_cast<double>(head_width_);
    const int64_t features =
        options.has("nb_features") ? options["nb_features"].integer() : static_cast<int64_t>(d * std::log(d));
    if (features < 1) options.reject("\"nb_features\" is required for heads of width 1");
    const Value projection =
        layer_.weight(label, layer_["projection"].text(), nn::Init::orthogonal, {features, head_width_});
    projection.getDefiningOp<nn::WeightOp>().setEqualNorms(options["ortho_scaling"].integer() == 1);
    projection.getDefiningOp<nn::WeightOp>().setUniformQ(options["qr_uniform_q"].flag());
    return layer_.make<nn::ScaleOp>(label, projection, real(std::pow(d, -0.25)));
  }

  // The query is computed after the context, so that two chunk loops can process a sequence without storing
  // it.
  Value build_performer() const {
    const Node options = layer_["performer_opts"];
    if (options.has("k_dim") && options["k_dim"].integer() != x_.width()) {
      options["k_dim"].reject_type(fmt::format("null, or the width {}", x_.width()));
    }
    const nn::Features kind =
        options["no_projection"].flag() ? nn::Features::no_projection
        : !options["generalized_attention"].flag()
            ? nn::Features::softmax
            : nn::symbolizeFeatures(options["kernel_fn"].text()).value_or(nn::Features::relu);
    const Value features = build_projection_matrix(options), k = project(kKey, x_.value),
                v = project(kValue, x_.value);
    const Value context =
        layer_.with_purpose("accumulating the context")
            .make<nn::PerformerContextOp>(layer_.part("context"), k, v, features, axis_, heads_, kind);
    return layer_.with_purpose("applying the context to the queries")
        .make<nn::PerformerReadOp>(layer_.part("mixed"), project(kQuery, x_.value), context, features, axis_,
                                   heads_, kind);
  }

  const Layer& layer_;
  const TensorValue& x_;
  int axis_;
  int64_t heads_, head_width_;
  double scale_;
};

}  // namespace

TensorValue lower_attention(const Layer& layer, const TensorValue& x) {
  return Attention(layer, layer.keys.has("pairs_as") ? as_feature_map(layer, x) : x).lower();
}

TensorValue lower_weigh_sequences(const Layer& layer, const TensorValue& x) {
  get_checked_head_width(layer.keys, x, layer["heads"].integer(), "change \"heads\"");
  return x.with(
      weigh_sequences(layer, layer.label("weighted"), x.value, x, x.axis(layer["axis"]), layer["weights"]));
}

TensorValue lower_given_attention(const Layer& layer, const TensorValue& x) {
  const TensorValue feature_map = as_feature_map(layer, x);
  const TensorValue scores = layer.compact(layer.named(layer["scores"], TensorValue::Kind::kFeatures));
  const llvm::ArrayRef<nn::AxisAttr> tokens = feature_map.type().tokens();
  if (!nn::have_same_extents(scores.type().tokens(), {tokens[0], tokens[2], tokens[2]}))
    layer["scores"].reject(
        "the scores have shape {}; expected [batch, n, n, heads] for the input {}, which is [batch, "
        "sequences, n, features]",
        scores.format_shape(), x.format_shape());
  const int64_t width = x.width(), heads = scores.width();
  const int64_t head_width = get_checked_head_width(layer.keys, x, heads, "change the scores' width");

  Dense values =
      layer.dense(layer.part("v"), width, width, layer["values"].text(), layer["bias"].flag(), {0, 1});
  Dense output =
      layer.dense(layer.part("out"), width, width, layer["output"].text(), layer["bias"].flag(), {0, 1});
  // Kernels need each head's features to be contiguous, so the weights are permuted.
  if (layer["interleaved"].flag()) {
    values.matrix = layer.shuffle(values.matrix, {head_width, heads, width}, {1, 0, 2});
    if (values.bias) values.bias = layer.shuffle(values.bias, {head_width, heads}, {1, 0});
    output.matrix = layer.shuffle(output.matrix, {width, head_width, heads}, {0, 2, 1});
  }
  const Value v = layer.with_purpose("values").linear(layer.part("v"), feature_map.value, values);
  const Value mixed =
      layer.with_purpose("softmax and the weighted sum of values")
          .make<nn::GivenAttentionOp>(layer.part("mixed"), scores.value, v, nn::Given::logits);
  return feature_map.with(layer.with_purpose("output projection").linear(layer.part("out"), mixed, output));
}

}  // namespace diecast
