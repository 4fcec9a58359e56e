// The modules that RoseTTAFold's networks share, as layers. Each `weights` is a module's name in the
// checkpoint.
#pragma once

#include "compiler/architectures/architectures.h"

namespace diecast::rosettafold {

using Layers = std::vector<Json>;

constexpr std::int64_t kOuterOperandWidth = 32;
constexpr const char* kRedrawCounter = "*calls_since_last_redraw";

// The same layer, with a "name", a "from" or an "as".
inline Json with(Json layer, const Json& keys) {
  layer.update(keys);
  return layer;
}

inline Json linear(std::int64_t width, const std::string& weights) {
  return layer("linear", {{"width", width}, {"weights", weights}});
}
inline Json concat(const std::string& other) {
  return layer("combine", {{"kind", "concat"}, {"with", other}});
}
inline Json elu() { return layer("activation", {{"kind", "elu"}}); }
inline Json make_feature_map_norm(const std::string& weights) {
  return layer("instance_norm", {{"weights", weights}, {"epsilon", 1e-6}});
}

Json convolution(std::int64_t width, int size, const std::string& weights, int dilation = 1);
Json feed_forward(std::int64_t hidden, const std::string& weights);

// Softmax attention, or a Performer if `performer_opts` is not null.
Json attention(int axis, const Node& heads, const Json& performer_opts, const std::string& weights);

// Two 3×3 convolutions around a residual connection.
Layers make_residual_block(std::int64_t width, const std::string& weights, int dilation);

// The residual network that computes new pair features from the concatenated ones.
Layers make_pair_update(const Node& description, const std::string& weights);

// The four heads on the tensor named `pairs`, each `body` and then a 1×1 convolution. Each defines an output
// name.
Layers make_distance_heads(const std::string& pairs, const std::string& weights,
                           const std::function<Layers(const std::string& weights)>& body);

// Rejects heads that do not divide the width, and options that are for another width.
void check_attention(const Node& width, const Node& heads, const Node& performer_opts);

Json make_counts(const Node& description, std::initializer_list<const char*> keys);

}  // namespace diecast::rosettafold
