#include "tests/random/generator.h"

#include <numeric>
#include <random>

#include "compiler/architectures/architectures.h"
#include "tests/random/thresholds.h"

namespace diecast {

namespace {

struct Axis {
  int size;
  bool bounded = false;
  std::string count = {};  // if it is bounded

  bool operator==(const Axis&) const = default;
};

struct Shape {
  std::vector<Axis> axes;
  int width;
  int lineage = 0;  // changes whenever the tokens do

  bool operator==(const Shape&) const = default;
};

class Generator {
 public:
  explicit Generator(std::uint64_t seed) : engine_(seed) {}

  Json stack() {
    Json layers = any_start();
    for (int count = 1 + below(5); count > 0; --count) {
      layers.push_back(chance(30) ? reshaping_layer() : any_layer(0));
      if (chance(25)) name(layers.back());
    }
    name(layers.back());
    for (const auto& [key, shape] : named_) {
      if (layers.back()["as"] == key || chance(30)) outputs_.push_back(key);
    }
    if (!shape_.axes.empty() && chance(10)) {
      const int first = below(shape_.width);
      layers.push_back(layer("sum_features",
                             {{"first", first}, {"count", 1 + below(shape_.width - first)}, {"as", "sum"}}));
      outputs_.push_back("sum");
    }
    return describe(layers);
  }

  Json threshold_stack(LayerKind kind, const LayerSizes& sizes) {
    shape_ = {
        {count("batch", 1), count("sequences", sizes.sequence_count), count("tokens", sizes.token_count)},
        sizes.width};
    input("x", {"batch", "sequences", "tokens", sizes.width});
    Json layers = Json::array({any_norm(0.1)});
    if (kind == LayerKind::kPairLinear) layers.push_back(pairs());
    layers.push_back(sized_layer(kind, sizes));
    name(layers.back());
    outputs_.push_back(layers.back()["as"]);
    return describe(layers);
  }

 private:
  Json describe(const Json& layers) const {
    return {{"architecture", "stack"}, {"name", "random_stack"}, {"counts", counts_},
            {"inputs", inputs_},       {"layers", layers},       {"outputs", outputs_}};
  }

  Json sized_layer(LayerKind kind, const LayerSizes& sizes) {
    const auto sized_attention = [&](const char* attention_kind) {
      return attention(attention_kind, /*axis=*/2, /*heads=*/2, sizes.head_width, /*may_probe=*/false);
    };
    switch (kind) {
      case LayerKind::kSoftmax: return sized_attention("softmax");
      case LayerKind::kTied: return sized_attention(pick({"tied", "soft_tied"}));
      case LayerKind::kPerformer: {
        Json result = sized_attention("performer");
        result["performer_opts"].update({{"nb_features", sizes.feature_count}, {"no_projection", false}});
        return result;
      }
      case LayerKind::kFeedForward: {
        Json result = feed_forward();
        result["hidden"] = sizes.width;
        return result;
      }
      case LayerKind::kLinear:
      case LayerKind::kPairLinear: return linear(sizes.feature_count);
      case LayerKind::kConvolution: return convolution(sizes.feature_count);
      case LayerKind::kOuterProduct: return outer_product(sizes.feature_count);
    }
    std::unreachable();
  }

  int below(std::size_t limit) { return static_cast<int>(engine_() % limit); }
  bool chance(int percent) { return below(100) < percent; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  int any_width() { return pick({3, 5, 8, 13, 16, 17, 32, 36, 50, 64, 77}); }
  const char* any_activation() {
    return pick({"relu", "gelu", "gelu_tanh", "quick_gelu", "silu", "tanh", "elu"});
  }
  const char* any_norm_kind() { return pick({"layer", "layer_without_shift", "rms"}); }
  std::string weights() { return fmt::format("w{}{}", ++serial_, in_repeat_ ? ".{}" : ""); }

  Axis count(const std::string& key, int size) {
    const Axis axis = chance(35) ? Axis{size, true, key} : Axis{size};
    counts_[key] = axis.bounded ? Json{{"max", size}} : Json(size);
    return axis;
  }

  void input(const char* key, const std::vector<Json>& shape, const char* type = "features") {
    inputs_.push_back({{"name", key}, {"shape", shape}, {"type", type}});
  }

  void name(Json& layer) {
    if (layer.contains("as")) return;
    layer["as"] = fmt::format("t{}", ++serial_);
    named_.emplace_back(layer["as"], shape_);
  }

  Json any_start() {
    switch (below(5)) {
      case 0: return start_with_image();
      case 1: return start_with_pairs();
      case 2: return start_with_alignment();
      default: return start_with_features();
    }
  }

  Json start_with_features() {
    std::vector<Json> shape = {"batch"};
    shape_.axes = {count("batch", pick({1, 1, 2, 3}))};
    const int rank = 1 + below(3), long_axis = chance(30) ? below(rank) : -1;
    for (int axis = 0; axis < rank; ++axis) {
      shape.emplace_back(fmt::format("n{}", axis));
      // A long sequence takes several chunks.
      shape_.axes.push_back(count(shape.back(), axis == long_axis ? 145 + below(40)
                                                : rank < 3        ? pick({1, 2, 7, 9, 17})
                                                                  : pick({1, 2, 3, 8})));
    }
    // Rarely, matrices are large enough for several K blocks and for column partitioning.
    shape.emplace_back(shape_.width = rank == 1 && chance(15) ? pick({520, 1025, 1100}) : any_width());
    input("x", shape);
    return Json::array();
  }

  Json start_with_image() {
    const int height = 1 + below(5), width = 1 + below(17), down = 1 + below(5), across = 1 + below(7),
              channels = 1 + below(3);
    shape_ = {{count("batch", 1 + below(3)), {down * across}}, any_width()};
    const bool is_ragged = chance(30);
    const int extra_rows = is_ragged ? below(height) : 0, extra_columns = is_ragged ? below(width) : 0;
    input("image", {"batch", channels, height * down + extra_rows, width * across + extra_columns}, "image");
    Json layers = Json::array();
    layers.push_back(layer("patch_embedding", {{"patch_size", {height, width}},
                                               {"drop_partial_patches", is_ragged},
                                               {"width", shape_.width},
                                               {"weights", weights()},
                                               {"bias", chance(70)},
                                               {"order", pick({"pixels", "channels"})}}));
    if (chance(30))
      layers[0].update({{"norm", weights()}, {"norm_kind", any_norm_kind()}, {"epsilon", 1e-2}});
    if (chance(60)) layers.push_back(tokens());
    if (chance(40)) {
      layers.push_back(
          layer("positions", {{"weights", weights()},
                              {"grid", {down, across}},
                              {"trained_grid", {5 + below(3), 7}},
                              {"offset", pick({0.0, 0.1})},
                              {"resize", pick({"bilinear", "bicubic", "bicubic_antialias", "cut"})}}));
    }
    return layers;
  }

  Json start_with_pairs() {
    const Axis residues = count("residues", pick({1, 2, 5, 8, 11}));
    shape_ = {{count("batch", 1 + below(2)), count("templates", 1 + below(3)), residues, residues},
              4 * (1 + below(9))};
    input("pair", {"batch", "templates", "residues", "residues", 1 + below(10)});
    input("single", {"batch", "templates", "residues", 1 + below(4)});
    input("index", {"batch", "residues"}, "index");
    Json layers = {layer("pair_features", Json::object()),
                   layer("linear", {{"width", shape_.width}, {"weights", weights()}})};
    if (chance(80)) layers[0]["single"] = "single";
    if (chance(80)) layers[0]["index"] = "index";
    if (chance(80)) {
      layers.push_back(layer("pair_positions", {{"index", "index"}, {"weights", weights()}}));
      if (chance(60)) layers.back()["first_along"] = 1;
    }
    return layers;
  }

  Json start_with_alignment() {
    shape_ = {
        {count("batch", 1 + below(2)), count("sequences", chance(15) ? 70 + below(80) : pick({1, 2, 5, 16})),
         count("residues", pick({1, 2, 5, 9, 18}))},
        any_width()};
    input("letters", {"batch", "sequences", "residues"}, "index");
    input("index", {"batch", "residues"}, "index");
    const auto lookup = [&](const char* index) {
      return layer(
          "lookup",
          {{"from", index}, {"rows", pick({1, 21, 300})}, {"width", shape_.width}, {"weights", weights()}});
    };
    Json layers = {lookup("index"), lookup("letters"),
                   layer("combine", {{"with", "position_rows"}, {"kind", pick({"add", "multiply"})}})};
    layers[0]["as"] = "position_rows";
    if (chance(30)) layers.push_back(outer_product(any_width()));
    if (layers.size() > 3 || chance(70)) return layers;
    layers.push_back(layer("pool", {{"kind", pick({"token", "sum"})}}));
    shape_.axes.erase(shape_.axes.begin() + 1);
    layers.push_back(pairs());
    layers.back()["index"] = "index";
    ++shape_.width;
    return layers;
  }

  bool is_feature_map() const { return shape_.axes.size() == 3; }
  bool has_few_pairs() const {
    return shape_.axes.size() > 1 && shape_.axes.size() < 4 && shape_.axes.back().size < 20 &&
           shape_.width <= 128;
  }

  Json pairs() {
    shape_.axes.push_back(shape_.axes.back());
    shape_.width *= 2;
    shape_.lineage = ++serial_;
    return layer("pairs", Json::object());
  }

  Json outer_product(int width) {
    Json result = layer("outer_product",
                        {{"kind", "mean"}, {"width", width}, {"weights", weights()}, {"bias", chance(80)}});
    if (chance(70))
      result.update(
          {{"kind", pick({"sum", "mean"})}, {"norm", Json::array({weights(), weights()})}, {"epsilon", 0.1}});
    if (!named_.empty() && chance(70)) {
      const auto& [key, shape] = named_[below(named_.size())];
      if (shape.axes == shape_.axes && shape.width <= 128) result["with"] = key;
    }
    shape_ = {{shape_.axes[0], shape_.axes[2], shape_.axes[2]}, width, ++serial_};
    return result;
  }

  Json convolution(int width) {
    return layer("convolution", {{"width", shape_.width = width},
                                 {"size", pick({1, 3, 3})},
                                 {"dilation", pick({1, 1, 2, 3, 8})},
                                 {"weights", weights()},
                                 {"bias", chance(50)}});
  }

  // Returns a divisor of the width.
  int any_heads() { return std::gcd(shape_.width, pick({1, 2, 4, 6, 11})); }

  // Its scores are an outer product of its input, or another attention's probabilities.
  Json given_attention() {
    const Shape before = shape_;
    const std::string input = fmt::format("t{}", ++serial_), scores = input + "_scores";
    Json layers = Json::array({any_norm(0.1)});
    layers[0]["as"] = input;
    if (chance(50)) {
      layers.push_back(outer_product(any_heads()));
      layers.back()["as"] = scores;
      if (chance(50)) layers.push_back(layer("transpose", {{"as", scores + "_transposed"}}));
    } else {
      layers.push_back(layer("attention", {{"kind", pick({"tied", "soft_tied"})},
                                           {"axis", 2},
                                           {"across", 1},
                                           {"heads", any_heads()},
                                           {"qkv", weights()},
                                           {"pairs_as", scores}}));
      if (layers.back()["kind"] == "soft_tied")
        layers.back()["line_weights"] = Json::array({weights(), weights()});
    }
    shape_ = before;
    Json attention = layer("given_attention", {{"scores", layers.back().value("as", scores)},
                                               {"values", weights()},
                                               {"output", weights()},
                                               {"bias", chance(80)},
                                               {"interleaved", chance(50)}});
    if (layers.back().contains("as")) attention["from"] = input;
    layers.push_back(attention);
    return layer("residual", {{"layers", layers}});
  }

  // Returns a shape-preserving layer of a kind that RoseTTAFold's trunk uses. The tensor has at least two
  // token axes.
  Json trunk_layer() {
    const int choice = below(8), last = static_cast<int>(shape_.axes.size()) - 1;
    if (choice <= 1 && is_feature_map()) return convolution(shape_.width);
    if (choice <= 3 && is_feature_map() && has_few_pairs()) return given_attention();
    if (choice <= 5 && shape_.axes[last] == shape_.axes[last - 1]) {
      const Json swap = layer(pick({"symmetrize", "transpose"}), {{"axes", {last - 1, last}}});
      return chance(50) ? swap : layer("residual", {{"layers", Json::array({swap})}});
    }
    if (choice % 3 == 0) return layer("instance_norm", {{"weights", weights()}, {"epsilon", 0.1}});
    if (choice % 3 == 1) return layer("softmax", Json::object());
    const Json weigh = layer("weigh_lines", {{"axis", below(last + 1)},
                                             {"heads", any_heads()},
                                             {"weights", Json::array({weights(), weights()})}});
    return layer("residual", {{"layers", {any_norm(0.1), weigh}}});
  }

  Json transpose() {
    const int first = below(shape_.axes.size()),
              second = (first + 1 + below(shape_.axes.size() - 1)) % static_cast<int>(shape_.axes.size());
    std::swap(shape_.axes[first], shape_.axes[second]);
    shape_.lineage = ++serial_;
    return layer("transpose", {{"axes", {first, second}}});
  }

  Json repeat(int depth) {
    in_repeat_ = true;
    Json result = layer("repeat", {{"count", 1 + below(3)}, {"first", below(2)}, {"layers", branch(depth)}});
    const auto other = std::ranges::find(named_, shape_, &decltype(named_)::value_type::second);
    if (other != named_.end()) {
      // The two tensors are swapped, or both are the block's result.
      const std::string next = fmt::format("t{}", ++serial_);
      result["carries"] = Json::array({Json::array({other->first, next})});
      result["layers"].push_back(layer("combine", {{"with", other->first}, {"kind", "add"}, {"as", next}}));
      if (chance(60))
        result["layers"].push_back(layer("gain", {{"from", other->first}, {"weights", weights()}}));
      named_.emplace_back(next, shape_);
    }
    in_repeat_ = false;
    return result;
  }

  Json tokens() {
    const int count = 1 + below(3), at = chance(60) ? 0 : below(shape_.axes[1].size + 1);
    shape_.axes[1].size += count;
    shape_.lineage = ++serial_;
    return layer("tokens", {{"weights", weights()}, {"count", count}, {"at", at}});
  }

  Json linear(int width) {
    Json result =
        layer("linear", {{"width", shape_.width = width}, {"weights", weights()}, {"bias", chance(70)}});
    if (chance(10)) {
      result["factor"] = 0.5;
    } else if (result["bias"] == false) {
      result["transposed"] = chance(50);
    }
    return result;
  }

  bool has_fixed_sequence() const { return shape_.axes.size() > 1 && !shape_.axes[1].bounded; }

  // A grid of at most `tokens` cells, with some leading tokens before it.
  Json any_grid(int tokens) {
    const int height = 1 + below(std::min(tokens, 13));
    return {height, std::max(tokens / height - below(2), 1)};
  }

  Json sine_positions() {
    Json result = layer("sine_positions", {{"base", pick({100, 10000})},
                                           {"endpoint", shape_.width > 4 && chance(50)},
                                           {"layout", pick({"halves", "interleaved"})}});
    if (shape_.width % 4 == 0 && chance(70))
      result.update(
          {{"grid", any_grid(shape_.axes[1].size)}, {"order", pick({"rows_first", "columns_first"})}});
    return result;
  }

  Json rotary(const Axis& tokens, int head_width) {
    Json result = {
        {"layout", pick({"halves", "interleaved"})}, {"base", pick({100, 10000})}, {"offset", below(2)}};
    if (serial_ % 4 == 0) result["frequencies"] = fmt::format("frequencies{}", serial_);
    if (tokens.bounded) return result;
    if (head_width % 4 == 0 && chance(70))
      result.update({{"grid", any_grid(tokens.size)}, {"order", pick({"rows_first", "columns_first"})}});
    if (chance(40)) {
      result["coordinates"] = "centered";
    } else if (result.contains("grid") && chance(50)) {
      result["reference_grid"] = {1 + below(9), 1 + below(9)};
    }
    return result;
  }

  Json relative_positions(const Axis& tokens) {
    const auto table = [&] { return chance(50) ? weights() : fmt::format("shared{}", ++serial_); };
    Json result = {{"grid", any_grid(tokens.size)}};
    result["weights"] = chance(30) ? Json::array({table(), table()}) : Json(table());
    if (chance(30)) result["trained_grid"] = {1 + below(5), 1 + below(5)};
    return result;
  }

  // The options of softmax attention that depend on a token's position.
  void add_position_options(Json& attention, const Axis& tokens, int head_width) {
    if (head_width % 2 == 0 && chance(50)) attention["rotary"] = rotary(tokens, head_width);
    if (!tokens.bounded && chance(35)) attention["relative_positions"] = relative_positions(tokens);
    attention["causal"] = chance(30);
  }

  Json attention(bool may_probe) {
    const int rank = static_cast<int>(shape_.axes.size()),
              axis = rank > 1 && chance(90) ? 1 + below(rank - 1) : 0;
    const int heads = 1 + below(3), head_width = pick({2, 5, 16, 20, 36});
    const std::string kind =
        may_probe  ? "softmax"
        : rank > 1 ? pick({"softmax", "performer", "performer", "tied", "soft_tied", "softmax", "softmax"})
                   : "performer";
    return attention(kind, axis, heads, head_width, may_probe);
  }

  Json attention(const std::string& kind, int axis, int heads, int head_width, bool may_probe) {
    const int rank = static_cast<int>(shape_.axes.size());
    Json result = layer("attention", {{"axis", axis},
                                      {"heads", heads},
                                      {"head_width", head_width},
                                      {"kind", kind},
                                      {"qkv_bias", chance(60)}});
    result["qkv"] =
        pick({Json(weights()), Json::array({weights(), weights()}), Json{weights(), weights(), weights()}});
    if (chance(25))
      result["qkv_bias"] = {pick<Json>({true, weights()}), false, pick<Json>({true, weights()})};
    if (chance(15)) result["layers"] = Json::array({any_norm(0.1)});
    if (may_probe && chance(50)) {
      shape_.width = heads * head_width;
    } else {
      result.update({{"output", weights()}, {"output_bias", chance(80)}});
    }
    if (kind == "performer") {
      result["projection"] = weights();
      // GELU features can bring a denominator near zero, where no precision is enough. The kernel
      // tests cover them.
      result["performer_opts"] = {{"generalized_attention", chance(70)},
                                  {"kernel_fn", pick({"relu", "relu", "exp"})},
                                  {"no_projection", chance(15)},
                                  {"ortho_scaling", below(2)},
                                  {"qr_uniform_q", chance(50)}};
      if (chance(70)) result["performer_opts"]["nb_features"] = pick({1, 7, 16, 40, 64, 80});
    } else if (kind != "softmax") {
      result["across"] = (axis + 1 + below(rank - 1)) % rank;
      if (kind == "soft_tied") result["line_weights"] = Json::array({weights(), weights()});
    } else {
      if (chance(20)) result["scale"] = 0.3;
      if (chance(35)) {
        result["qk_norm"] = {
            {"weights", Json::array({weights(), weights()})}, {"kind", any_norm_kind()}, {"epsilon", 0.1}};
      }
      if (!may_probe) add_position_options(result, shape_.axes[axis], head_width);
      if (!in_repeat_ && axis == rank - 1 && !shape_.axes[axis].bounded && chance(25)) {
        outputs_.push_back(result["map_as"] = fmt::format("map.{}", ++serial_));
      }
      if (may_probe) {
        result["probe"] = weights();
        if (result["qkv"].is_array() && chance(50)) result["qkv"][0] = nullptr;
        shape_.axes[axis] = {1};
        shape_.lineage = ++serial_;
      }
    }
    return result;
  }

  Json any_norm(double epsilon) {
    Json result = layer(chance(30) ? "rms_norm" : "norm", {{"weights", weights()}, {"epsilon", epsilon}});
    if (result["layer"] == "norm" && chance(20)) result["shift"] = false;
    return result;
  }

  Json feed_forward() {
    const bool gated = chance(30);
    Json result = layer("feed_forward",
                        {{"hidden", chance(5) && shape_.axes.size() < 3 ? 1030 : any_width()},
                         {"activation", any_activation()},
                         {"up", gated && chance(50) ? Json::array({weights(), weights()}) : Json(weights())},
                         {"down", weights()},
                         {"gated", gated},
                         {"bias", chance(80)}});
    if (chance(20)) result["layers"] = Json::array({any_norm(0.1)});
    return result;
  }

  // Layers that keep the shape.
  Json branch(int depth) {
    Json layers = Json::array();
    if (chance(70)) layers.push_back(any_norm(1e-3));
    for (int count = 1 + below(2); count > 0; --count) layers.push_back(any_layer(depth + 1));
    return layers;
  }

  // Returns a shape-preserving layer.
  Json any_layer(int depth) {
    if (shape_.axes.size() > 1 && chance(is_feature_map() ? 35 : 10)) return trunk_layer();
    const int choice = below(depth > 2 ? 9 : 14);
    if (choice == 0) return any_norm(1e-2);
    if (choice == 1) return layer("activation", {{"kind", any_activation()}});
    if (choice == 2) return layer("gain", {{"weights", weights()}});
    if (choice == 3 && has_fixed_sequence())
      return shape_.width % 2 == 0 && chance(60) ? sine_positions()
                                                 : layer("positions", {{"weights", weights()}});
    if (choice == 4 && !named_.empty()) {
      const auto& [key, shape] = named_[below(named_.size())];
      if (shape == shape_)
        return layer("combine", {{"with", key}, {"kind", in_repeat_ ? "add" : pick({"add", "multiply"})}});
    }
    if (choice <= 4) return linear(shape_.width);
    if (choice == 5 || (choice <= 8 && shape_.axes.empty())) return feed_forward();
    // A norm in front keeps the scores in the range that trained models have.
    if (choice <= 8) return layer("residual", {{"layers", {any_norm(0.1), attention(false)}}});
    if (choice <= 11 || in_repeat_) return layer("residual", {{"layers", branch(depth)}});
    return repeat(depth);
  }

  Json reshaping_layer() {
    if (is_feature_map() && chance(25))
      return has_few_pairs() && chance(60) ? outer_product(any_width()) : convolution(any_width());
    if (shape_.axes.size() > 1 && chance(15)) return has_few_pairs() && chance(40) ? pairs() : transpose();
    const int choice = below(10);
    if (choice == 0 && has_fixed_sequence()) return tokens();
    if (choice == 1 && !named_.empty()) {
      const auto& [key, shape] = named_[below(named_.size())];
      if (shape.lineage != shape_.lineage) {
        shape_ = shape;
        return layer("gain", {{"from", key}, {"weights", weights()}});
      }
      shape_.width += shape.width;
      return layer("combine", {{"with", key}, {"kind", "concat"}});
    }
    if (choice <= 2 || shape_.axes.empty()) return linear(any_width());
    if (choice == 3) return attention(true);

    const int axis = below(shape_.axes.size());
    const Axis full_axis = shape_.axes[axis];
    const int first = full_axis.bounded ? 0 : below(full_axis.size);
    if (choice == 4) {
      shape_.axes[axis] = {full_axis.bounded ? 1 : 1 + below(full_axis.size - first)};
      shape_.lineage = ++serial_;
      return layer("select", {{"axis", axis}, {"first", first}, {"count", shape_.axes[axis].size}});
    }
    Json pool = layer(
        "pool",
        {{"axis", axis}, {"kind", pick({"token", "mean", "sum", "softmax", "softmax"})}, {"index", first}});
    if (pool["kind"] == "softmax") {
      const int width = shape_.width;
      pool["layers"] = {any_norm(1e-2), linear(1)};
      shape_.width = width;
    }
    shape_.axes.erase(shape_.axes.begin() + axis);
    shape_.lineage = ++serial_;
    return pool;
  }

  std::mt19937_64 engine_;
  Json counts_, inputs_, outputs_;
  Shape shape_{};
  std::vector<std::pair<std::string, Shape>> named_;
  int serial_ = 0;
  bool in_repeat_ = false;
};

}  // namespace

Json generate_random_stack(std::uint64_t seed) { return Generator(seed).stack(); }

Json generate_threshold_stack(std::uint64_t seed) {
  const Threshold& threshold = get_thresholds()[seed / 2 % get_thresholds().size()];
  LayerSizes sizes = threshold.others;
  sizes.*threshold.dimension = threshold.last_below + (seed % 2 == 0 ? 0 : threshold.step);
  return Generator(seed).threshold_stack(threshold.layer, sizes);
}

}  // namespace diecast
