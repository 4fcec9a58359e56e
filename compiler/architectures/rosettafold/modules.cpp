#include "compiler/architectures/rosettafold/modules.h"

#include <llvm/ADT/STLExtras.h>

namespace diecast::rosettafold {

Json convolution(std::int64_t width, int size, const std::string& weights, int dilation) {
  return layer(
      "convolution",
      {{"width", width}, {"size", size}, {"dilation", dilation}, {"weights", weights}, {"bias", false}});
}

Json feed_forward(std::int64_t hidden, const std::string& weights) {
  return layer("feed_forward", {{"hidden", hidden},
                                {"activation", "relu"},
                                {"up", weights + ".linear1"},
                                {"down", weights + ".linear2"}});
}

Json attention(int axis, const Node& heads, const Json& performer_opts, const std::string& weights) {
  Json softmax =
      layer("attention", {{"axis", axis},
                          {"heads", heads.json()},
                          {"output", weights + ".to_out"},
                          {"qkv", {weights + ".to_query", weights + ".to_key", weights + ".to_value"}}});
  if (performer_opts.is_null()) return softmax;
  return with(softmax, {{"kind", "performer"},
                        {"performer_opts", performer_opts},
                        {"projection", weights + ".fast_attention.projection_matrix"}});
}

Layers make_residual_block(std::int64_t width, const std::string& weights, int dilation) {
  return {
      residual("feature_map",
               {convolution(width, 3, weights + ".0", dilation), make_feature_map_norm(weights + ".1"), elu(),
                convolution(width, 3, weights + ".4", dilation), make_feature_map_norm(weights + ".5")}),
      elu()};
}

Layers make_pair_update(const Node& description, const std::string& weights) {
  const std::int64_t width = description["d_pair"].integer();
  Layers layers = {with(convolution(width, 1, weights + ".0"), {{"name", "joined"}}),
                   make_feature_map_norm(weights + ".1"), elu()};
  for (int block = 0; block < description["n_resblock"].integer(); ++block)
    llvm::append_range(
        layers, make_residual_block(width, fmt::format("{}.{}.layer", weights, 3 + block), 1 << (block % 4)));
  return layers;
}

Layers make_distance_heads(const std::string& pairs, const std::string& weights,
                           const std::function<Layers(const std::string&)>& body) {
  struct Head {
    const char* name;
    int bins;
    bool is_symmetric;
  };
  Layers layers = {layer("symmetrize", {{"from", pairs}, {"as", "symmetric_pairs"}})};
  for (const auto [name, bins, is_symmetric] :
       {Head{"dist", 37, true}, {"omega", 37, true}, {"theta", 37, false}, {"phi", 19, false}}) {
    const std::string head = fmt::format("{}resnet_{}.layer", weights, name);
    Layers head_layers = body(head + ".0.layer");
    head_layers.front().update({{"name", name}, {"from", is_symmetric ? "symmetric_pairs" : pairs}});
    llvm::append_range(layers, head_layers);
    layers.push_back(with(convolution(bins, 1, head + ".1"),
                          {{"name", name + std::string("_logits")}, {"bias", true}, {"as", name}}));
  }
  return layers;
}

void check_attention(const Node& width, const Node& heads, const Node& performer_opts) {
  if (width.integer() % heads.integer() != 0)
    heads.reject("{} heads do not divide the width {}; expected a divisor of the width", heads.integer(),
                 width.integer());
  if (performer_opts.has("k_dim") && performer_opts["k_dim"].json() != width.json())
    performer_opts["k_dim"].reject_type(fmt::format("null, or the width {}", width.integer()));
}

Json make_counts(const Node& description, std::initializer_list<const char*> keys) {
  Json result;
  for (const char* key : keys) result[key] = description[key].json();
  return result;
}

}  // namespace diecast::rosettafold
