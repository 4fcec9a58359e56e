// The parts of RoseTTAFold's three-track network, as stacks.
#include <llvm/ADT/STLExtras.h>

#include "compiler/architectures/rosettafold/modules.h"

namespace diecast::rosettafold {

namespace {

Json norm(const std::string& weights) {
  return layer("norm", {{"weights", weights}, {"gain", "a_2"}, {"shift", "b_2"}});
}

Json sequence_weights(const std::string& weights) {
  return Json::array({weights + ".to_query", weights + ".to_key"});
}

Json tied_attention(const std::string& kind, int axis, int across, const Node& heads,
                    const std::string& weights) {
  Json tied = with(attention(axis, heads, nullptr, weights), {{"kind", kind}, {"across", across}});
  if (kind == "soft_tied") tied["line_weights"] = sequence_weights(weights + ".seq_weight");
  return tied;
}

struct AxialLayer {
  Node width, heads, performer_opts;
  std::int64_t hidden;
  int row_axis;  // the row axis; the column axis follows it
  std::string prefix;
  const char *along_row = nullptr, *along_column = nullptr;  // a tied kind, if any

  Json attend(const std::string& weights, int axis, int across, const char* tied) const {
    return tied ? tied_attention(tied, axis, across, heads, prefix + weights)
                : attention(axis, heads, performer_opts.json(), prefix + weights);
  }

  Layers layers() const {
    check_attention(width, heads, performer_opts);
    return {
        residual("row", {norm(prefix + "norm1"), attend("attn_L", row_axis + 1, row_axis, along_row)}),
        residual("column", {norm(prefix + "norm2"), attend("attn_N", row_axis, row_axis + 1, along_column)}),
        residual("ff", {norm(prefix + "norm3"), feed_forward(hidden, prefix + "ff")})};
  }
};

Json msa_feed_forward(const Node& d, const std::string& prefix) {
  return residual("msa_ff", {norm(prefix + "norm2"),
                             feed_forward(d["d_msa"].integer() * d["r_ff"].integer(), prefix + "ff")});
}

// Defines "mixed_msa", and "attention" between the residues.
Layers msa_to_msa(const Node& d) {
  const Node heads = d["n_head_msa"], performer_opts = d["performer_N_opts"];
  check_attention(d["d_msa"], heads, performer_opts);
  const std::string first = "msa2msa.encoder_1.layers.0.", second = "msa2msa.encoder_2.layers.0.";
  const Json tied =
      with(tied_attention("soft_tied", 2, 1, heads, first + "attn"), {{"pairs_as", "attention"}});
  return {residual("residue", {norm(first + "norm1"), tied}), msa_feed_forward(d, first),
          residual("sequence",
                   {norm(second + "norm1"), attention(1, heads, performer_opts.json(), second + "attn")}),
          with(msa_feed_forward(d, second), {{"as", "mixed_msa"}})};
}

Layers msa_to_pair(const Node& d) {
  const std::string at = "msa2pair.";
  Layers layers = {
      norm(at + "norm_1"),
      with(linear(kOuterOperandWidth, at + "proj_1"), {{"name", "operand"}}),
      with(norm(at + "norm_down"), {{"name", "normed_operand"}, {"as", "operand"}}),
      layer("pool", {{"kind", "token"}, {"as", "query"}}),
      layer("weigh_lines", {{"from", "operand"},
                            {"heads", 1},
                            {"weights", sequence_weights(at + "encoder")},
                            {"as", "weighted"}}),
      layer("pool", {{"name", "profile"}, {"kind", "sum"}}),
      concat("query"),
      layer("pairs", {{"as", "profiles"}}),
      layer("symmetrize", {{"from", "attention"}, {"as", "symmetric_attention"}}),
      layer("outer_product", {{"from", "operand"},
                              {"with", "weighted"},
                              {"kind", "sum"},
                              {"norm", Json::array({at + "coevol.norm_2d.a_2", at + "coevol.norm_2d.b_2"})},
                              {"width", d["d_pair"].json()},
                              {"weights", at + "coevol.proj_2"}}),
      with(norm(at + "norm_new"), {{"name", "coevolution"}, {"as", "coevolution"}}),
      with(norm(at + "norm_orig"), {{"name", "old_pair"}, {"from", "pair"}}),
      concat("coevolution"),
      concat("profiles"),
      concat("symmetric_attention")};
  llvm::append_range(layers, make_pair_update(d, at + "update.layer"));
  return layers;
}

Layers pair_to_pair(const Node& d) {
  const std::int64_t hidden = d["d_pair"].integer() * d["r_ff"].integer();
  Layers layers =
      AxialLayer{
          d["d_pair"], d["n_head_pair"], d["performer_L_opts"], hidden, 1, "pair2pair.encoder.layers.0."}
          .layers();
  layers.back()["as"] = "new_pair";
  return layers;
}

Layers pair_to_msa(const Node& d) {
  constexpr int kHeads = 4;
  if (d["d_msa"].integer() % kHeads != 0)
    d["d_msa"].reject_type("a multiple of 4, for the 4 heads of pair2msa");
  const std::string at = "pair2msa.encoder.layers.0.";
  const Json mix = layer("given_attention", {{"scores", "scores"},
                                             {"values", at + "attn.proj_msa"},
                                             {"output", at + "attn.proj_out"},
                                             {"interleaved", true}});
  return {layer("symmetrize", {{"name", "symmetric_pair"}}), norm(at + "norm"),
          with(linear(kHeads, at + "attn.proj_pair"), {{"name", "scores"}, {"as", "scores"}}),
          with(residual("pair_to_msa", {norm(at + "norm1"), mix}), {{"from", "mixed_msa"}}),
          with(msa_feed_forward(d, at), {{"as", "new_msa"}})};
}

Json pair_input() { return {{"name", "pair"}, {"shape", {"batch", "residues", "residues", "d_pair"}}}; }

}  // namespace

Json expand_axial_encoder(const Node& d) {
  AxialLayer axial{d["d_model"], d["heads"], d["performer_opts"], d["d_ff"].integer(), 1, "layers.{}."};
  axial.along_row = d["use_tied_row"].flag() ? "tied" : d["use_soft_row"].flag() ? "soft_tied" : nullptr;
  axial.along_column = d["use_tied_col"].flag() ? "tied" : nullptr;
  const Json input = {{"name", "x"}, {"shape", {"batch", "rows", "columns", "d_model"}}};
  const Json layers =
      layer("repeat", {{"count", d["n_layer"].json()}, {"layers", axial.layers()}, {"as", "y"}});
  return {{"counts", make_counts(d, {"batch", "rows", "columns", "d_model"})},
          {"inputs", Json::array({input})},
          {"layers", Json::array({layers})},
          {"outputs", {"y"}},
          {"unused_weights", {kRedrawCounter}}};
}

Json expand_template_embedding(const Node& d) {
  const std::int64_t width = d["d_templ"].integer();
  if (width % 4 != 0) d["d_templ"].reject_type("a multiple of 4, which the position encoding needs");
  const AxialLayer axial{
      d["d_templ"],         d["n_att_head"], d["performer_opts"], width * d["r_ff"].integer(), 2,
      "encoder_L.layers.0."};

  Layers layers = {layer("pair_features", {{"from", "t2d"}, {"single", "t1d"}, {"index", "idx"}}),
                   layer("linear", {{"name", "projection"}, {"width", width}, {"weights", "proj"}}),
                   layer("pair_positions", {{"index", "idx"}, {"weights", "pos.div_term"}})};
  if (d["position_encoding"] == "first_template") layers.back()["first_along"] = 1;
  llvm::append_range(layers, axial.layers());
  const Json score = {norm("norm"),
                      layer("linear", {{"name", "score"}, {"width", 1}, {"weights", "to_attn"}})};
  layers.push_back(layer("pool", {{"kind", "softmax"}, {"axis", 1}, {"layers", score}, {"as", "embedding"}}));

  const Json inputs = {{{"name", "t1d"}, {"shape", {"batch", "templates", "residues", "d_t1d"}}},
                       {{"name", "t2d"}, {"shape", {"batch", "templates", "residues", "residues", "d_t2d"}}},
                       {{"name", "idx"}, {"shape", Json::array({"batch", "residues"})}, {"type", "index"}}};
  return {{"counts", make_counts(d, {"batch", "templates", "residues", "d_t1d", "d_t2d"})},
          {"inputs", inputs},
          {"layers", layers},
          {"outputs", {"embedding"}},
          {"unused_weights", {kRedrawCounter}}};
}

Json expand_block(const Node& d) {
  Layers layers;
  for (const auto step : {msa_to_msa, msa_to_pair, pair_to_pair, pair_to_msa})
    llvm::append_range(layers, step(d));
  const Json msa = {{"name", "msa"}, {"shape", {"batch", "sequences", "residues", "d_msa"}}};
  return {{"counts", make_counts(d, {"batch", "sequences", "residues", "d_msa", "d_pair"})},
          {"inputs", Json::array({msa, pair_input()})},
          {"layers", layers},
          {"outputs", Json::array({"new_msa", "new_pair"})},
          {"unused_weights", {kRedrawCounter}}};
}

Json expand_distances(const Node& d) {
  const std::int64_t width = d["d_pair"].integer();
  Layers layers = {norm("norm"), with(linear(width, "proj"), {{"name", "projection"}, {"as", "projected"}})};
  const auto body = [&](const std::string& weights) { return make_residual_block(width, weights, 1); };
  llvm::append_range(layers, make_distance_heads("projected", "", body));
  return {{"counts", make_counts(d, {"batch", "residues", "d_pair"})},
          {"inputs", Json::array({pair_input()})},
          {"layers", layers},
          {"outputs", {"dist", "omega", "theta", "phi"}}};
}

}  // namespace diecast::rosettafold
