// RoseTTAFold's two-track network, as a stack.
#include <llvm/ADT/STLExtras.h>

#include "compiler/architectures/rosettafold/modules.h"

namespace diecast::rosettafold {

namespace {

constexpr int kLetters = 21, kPositions = 5000;
constexpr int kContactBins = 20;  // of the distances within 12 Å

Json make_torch_norm(const std::string& weights) { return layer("norm", {{"weights", weights}}); }

class TwoTrack {
 public:
  explicit TwoTrack(const Node& description)
      : d_(description), msa_width_(d_["d_msa"].integer()), pair_width_(d_["d_pair"].integer()) {
    check_attention(d_["d_msa"], d_["n_head_msa"], d_["performer_N_opts"]);
    check_attention(d_["d_msa"], d_["n_head_msa"], d_["performer_L_opts"]);
    check_attention(d_["d_pair"], d_["n_head_pair"], d_["performer_L_opts"]);
    const std::int64_t heads = d_["n_head_pair"].integer();
    if (heads % 2 != 0 || msa_width_ % heads != 0)
      d_["n_head_pair"].reject_type("an even number that divides d_msa too, for the heads of pair2msa");
  }

  Layers layers() const {
    Layers layers = embeddings();
    const std::int64_t blocks = d_["n_module"].integer(),
                       unshared_block_count = std::min(blocks, d_["n_diff_module"].integer());
    std::string pairs = "initial_pair";
    const auto repeat = [&](std::int64_t count, const std::string& weights, const std::string& tag) {
      const Json carried = Json::array({pairs, tag + "pair"});
      layers.push_back(layer(
          "repeat",
          {{"count", count}, {"carries", Json::array({carried})}, {"layers", block(weights, pairs, tag)}}));
      pairs = tag + "pair";
    };
    if (unshared_block_count > 0) repeat(unshared_block_count, "feat_extractor.iter_block_1.{}.", "block_");
    if (blocks > unshared_block_count)
      repeat(blocks - unshared_block_count, "feat_extractor.iter_block_2.", "shared_block_");
    llvm::append_range(
        layers, make_distance_heads(pairs, "c6d_predictor.", std::bind_front(&TwoTrack::bottleneck, this)));
    layers.push_back(layer("softmax", {{"from", "dist"}}));
    layers.push_back(
        layer("sum_features", {{"name", "contact"}, {"count", kContactBins}, {"as", "contact"}}));
    return layers;
  }

 private:
  // A track's width, and one of the two axes that its attention runs along.
  struct Direction {
    const char *name, *width, *heads, *performer_opts;
    int axis;
  };
  static constexpr Direction kSequences{"sequence", "d_msa", "n_head_msa", "performer_N_opts", 1},
      kResidues{"residue", "d_msa", "n_head_msa", "performer_L_opts", 2},
      kRows{"row", "d_pair", "n_head_pair", "performer_L_opts", 2},
      kColumns{"column", "d_pair", "n_head_pair", "performer_L_opts", 1};

  std::int64_t depth() const { return d_["n_layer"].integer(); }

  Json make_track_feed_forward(const std::string& name, std::int64_t width,
                               const std::string& weights) const {
    return residual(name + "_ff", {make_torch_norm(weights + ".norm2"),
                                   feed_forward(width * d_["r_ff"].integer(), weights)});
  }

  Layers encoders(const std::string& weights, const Direction& first, const Direction& second) const {
    Layers layers;
    for (const auto& [number, along] : {std::pair(1, first), {2, second}}) {
      Json options = d_[along.performer_opts].json();
      if (options.is_object() && options["nb_features"].is_null()) options["nb_features"] = 64;
      for (int index = 0; index < depth(); ++index) {
        const std::string at = fmt::format("{}.encoder_{}.layers.{}", weights, number, index);
        layers.push_back(residual(
            along.name,
            {make_torch_norm(at + ".norm1"), attention(along.axis, d_[along.heads], options, at + ".attn")}));
        layers.push_back(make_track_feed_forward(along.name, d_[along.width].integer(), at));
      }
    }
    return layers;
  }

  // Defines "initial_pair", and ends with the alignment's features.
  Layers embeddings() const {
    const auto lookup = [](const char* index, int rows, std::int64_t width, const char* weights) {
      return layer("lookup", {{"from", index}, {"rows", rows}, {"width", width}, {"weights", weights}});
    };
    Layers layers = {
        with(lookup("msa", kLetters, pair_width_ / 2, "pair_emb.emb.weight"), {{"name", "query"}}),
        layer("pool", {{"kind", "token"}}), layer("pairs", {{"index", "idx"}}),
        with(linear(pair_width_, "pair_emb.projection"), {{"name", "pair"}})};
    llvm::append_range(layers, encoders("feat_extractor.initial", kRows, kColumns));
    layers.back()["as"] = "initial_pair";
    layers.push_back(with(lookup("idx", kPositions, msa_width_, "msa_emb.pos.pe"),
                          {{"name", "position"}, {"as", "positions"}}));
    layers.push_back(with(lookup("msa", kLetters, msa_width_, "msa_emb.emb.weight"), {{"name", "letter"}}));
    layers.push_back(layer("combine", {{"name", "msa"}, {"kind", "add"}, {"with", "positions"}}));
    return layers;
  }

  // The names that it defines start with `tag`, and its new pair tensor is named tag + "pair".
  Layers block(const std::string& weights, const std::string& pairs, const std::string& tag) const {
    Layers layers = encoders(weights + "msa2msa", kSequences, kResidues);
    layers.back()["as"] = tag + "msa";
    llvm::append_range(layers, msa_to_pair(weights + "msa2pair.", pairs, tag));
    llvm::append_range(layers, encoders(weights + "pair2pair", kRows, kColumns));
    layers.back()["as"] = tag + "pair";
    llvm::append_range(layers, pair_to_msa(weights + "pair2msa.", tag));
    return layers;
  }

  Layers msa_to_pair(const std::string& at, const std::string& pairs, const std::string& tag) const {
    Layers layers = {
        make_torch_norm(at + "norm_1"),
        with(linear(kOuterOperandWidth, at + "proj_1"), {{"name", "operand"}, {"as", tag + "operand"}}),
        with(make_torch_norm(at + "norm_down"), {{"name", "normed_operand"}, {"as", tag + "normed_operand"}}),
        layer("pool", {{"kind", "token"}, {"as", tag + "query"}}),
        layer("pool", {{"name", "profile"}, {"from", tag + "normed_operand"}, {"kind", "mean"}}),
        concat(tag + "query"),
        layer("pairs", {{"as", tag + "profiles"}}),
        layer("outer_product", {{"from", tag + "operand"},
                                {"kind", "mean"},
                                {"norm", Json::array({at + "norm_2d.weight", at + "norm_2d.bias"})},
                                {"width", pair_width_},
                                {"weights", at + "proj_2"}}),
        with(make_torch_norm(at + "norm_new"), {{"name", "coevolution"}, {"as", tag + "coevolution"}}),
        with(make_torch_norm(at + "norm_orig"), {{"name", "old_pair"}, {"from", pairs}}),
        concat(tag + "coevolution"),
        concat(tag + "profiles")};
    llvm::append_range(layers, make_pair_update(d_, at + "update.layer"));
    return layers;
  }

  Layers pair_to_msa(const std::string& weights, const std::string& tag) const {
    const std::int64_t half = d_["n_head_pair"].integer() / 2;
    Layers layers;
    std::string msa = tag + "msa";
    for (int index = 0; index < depth(); ++index) {
      const std::string at = fmt::format("{}encoder.layers.{}", weights, index);
      const auto unique_name = [&](const char* name) { return fmt::format("{}{}_{}", tag, name, index); };
      const Json mix = layer("given_attention", {{"scores", unique_name("scores")},
                                                 {"values", at + ".proj_msa"},
                                                 {"output", at + ".proj_out"},
                                                 {"interleaved", true}});
      layers.insert(
          layers.end(),
          {with(make_torch_norm(at + ".norm"), {{"from", tag + "pair"}, {"as", unique_name("normed_pair")}}),
           with(linear(half, at + ".proj_pair_2"),
                {{"name", "row_scores"}, {"as", unique_name("row_scores")}}),
           with(linear(half, at + ".proj_pair_1"),
                {{"name", "column_scores"}, {"from", unique_name("normed_pair")}}),
           layer("transpose", Json::object()),
           with(concat(unique_name("row_scores")), {{"name", "scores"}, {"as", unique_name("scores")}}),
           with(residual("pair_to_msa", {make_torch_norm(at + ".norm1"), mix}), {{"from", msa}}),
           with(make_track_feed_forward("msa", msa_width_, at), {{"as", unique_name("msa")}})});
      msa = unique_name("msa");
    }
    return layers;
  }

  Layers bottleneck(const std::string& weights) const {
    const std::int64_t half_width = pair_width_ / 2;
    return {residual(
        "bottleneck",
        {make_feature_map_norm(weights + ".0"), elu(), convolution(half_width, 1, weights + ".2"),
         make_feature_map_norm(weights + ".3"), elu(), convolution(half_width, 3, weights + ".5"),
         make_feature_map_norm(weights + ".6"), elu(), convolution(pair_width_, 1, weights + ".9")})};
  }

  Node d_;
  std::int64_t msa_width_, pair_width_;
};

}  // namespace

Json expand_two_track(const Node& d) {
  const Json msa = {{"name", "msa"}, {"shape", {"batch", "sequences", "residues"}}, {"type", "index"}};
  const Json idx = {{"name", "idx"}, {"shape", Json::array({"batch", "residues"})}, {"type", "index"}};
  return {{"counts", make_counts(d, {"batch", "sequences", "residues"})},
          {"inputs", Json::array({msa, idx})},
          {"layers", TwoTrack(d).layers()},
          {"outputs", d["outputs"].json()},
          {"unused_weights", Json::array({kRedrawCounter, "crd_predictor.*"})}};
}

}  // namespace diecast::rosettafold
