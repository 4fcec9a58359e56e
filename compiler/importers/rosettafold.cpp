// Reads the sizes of RoseTTAFold's networks from their weights.
#include "compiler/architectures/rosettafold/modules.h"
#include "compiler/importers/imported_config.h"

namespace diecast::rosettafold {

namespace {

void mark_dynamic_dims_unknown(ImportedConfig& imported, std::initializer_list<const char*> keys) {
  for (const char* key : keys) imported.unknown(key, R"(a number, or {"max": N})");
}

// The head count can be inferred from a Performer's projection, but not for softmax attention.
void read_attention(ImportedConfig& imported, const std::string& weights, const char* heads,
                    const std::string& performer_opts) {
  const std::string projection = weights + ".fast_attention.projection_matrix";
  if (!imported.has(projection)) {
    if (!imported.keys.contains(heads)) imported.unknown(heads, "the number of heads");
    return;
  }
  imported.keys[heads] = imported.size(weights + ".to_query.weight", 0) / imported.size(projection, 1);
  imported.keys[performer_opts] = {{"nb_features", imported.size(projection, 0)},
                                   {"generalized_attention", nullptr}};
  imported.note(performer_opts + ".generalized_attention",
                "true in RoseTTAFold's released models, whose kernel_fn is the default");
}

void read_template_embedding(ImportedConfig& imported) {
  const std::int64_t width = imported.size("to_attn.weight", 1);
  const std::int64_t inputs =
      imported.size(imported.has("templ_emb.proj.weight") ? "templ_emb.proj.weight" : "proj.weight", 1);
  imported.keys = {{"architecture", "template_embedding"},
                   {"d_templ", width},
                   {"r_ff", imported.size("encoder_L.layers.0.ff.linear1.weight", 0) / width}};
  mark_dynamic_dims_unknown(imported, {"templates", "residues"});
  if (inputs != 17) {
    imported.unknown("d_t1d", fmt::format("d_t2d + 2 d_t1d is {}", inputs - 1));
    imported.keys["d_t2d"] = nullptr;
  }
  read_attention(imported, "encoder_L.layers.0.attn_N", "n_att_head", "performer_opts");
}

void read_axial_encoder(ImportedConfig& imported) {
  imported.keys = {{"architecture", "axial_encoder"},
                   {"d_model", imported.size("layers.0.ff.linear1.weight", 1)},
                   {"d_ff", imported.size("layers.0.ff.linear1.weight", 0)},
                   {"n_layer", imported.count_blocks("layers.{}.ff.linear1.weight")},
                   {"use_soft_row", imported.has("attn_L.seq_weight.to_key.weight")}};
  mark_dynamic_dims_unknown(imported, {"rows", "columns"});
  if (!imported.has("attn_L.fast_attention.projection_matrix") && imported.keys["use_soft_row"] == false)
    imported.unknown("use_tied_row", "true or false");
  if (!imported.has("attn_N.fast_attention.projection_matrix"))
    imported.unknown("use_tied_col", "true or false");
  read_attention(imported, "layers.0.attn_N", "heads", "performer_opts");
}

// Infers the options that both block kinds share. `widening` is the first matrix of an MSA feed-forward.
void read_tracks(ImportedConfig& imported, const char* architecture, const std::string& widening) {
  imported.keys = {{"architecture", architecture},
                   {"d_msa", imported.size(widening, 1)},
                   {"d_pair", imported.size("msa2pair.update.layer.0.weight", 0)},
                   {"r_ff", imported.size(widening, 0) / imported.size(widening, 1)},
                   {"n_resblock", imported.count_blocks("msa2pair.update.layer.{}.layer.0.weight", 3)}};
  mark_dynamic_dims_unknown(imported, {"sequences", "residues"});
}

void read_block(ImportedConfig& imported) {
  read_tracks(imported, "rosettafold_block", "msa2msa.encoder_1.layers.0.ff.linear1.weight");
  const std::string joining = "msa2pair.update.layer.0.weight";
  imported.keys["n_head_msa"] =
      imported.size(joining, 1) - 2 * imported.size(joining, 0) - 4 * kOuterOperandWidth;
  read_attention(imported, "msa2msa.encoder_2.layers.0.attn", "n_head_msa", "performer_N_opts");
  read_attention(imported, "pair2pair.encoder.layers.0.attn_N", "n_head_pair", "performer_L_opts");
}

void read_two_track(ImportedConfig& imported) {
  read_tracks(imported, "rosettafold_2track", "msa2msa.encoder_1.layers.0.linear1.weight");
  const std::int64_t distinct_block_count = imported.count_blocks("iter_block_1.{}.msa2pair.proj_1.weight");
  imported.keys.update({{"n_module", distinct_block_count},
                        {"n_diff_module", distinct_block_count},
                        {"n_layer", imported.count_blocks("initial.encoder_1.layers.{}.linear1.weight")},
                        {"n_head_pair", 2 * imported.size("proj_pair_1.weight", 0)}});
  if (imported.has("iter_block_2.msa2pair.proj_1.weight"))
    imported.unknown(
        "n_module", fmt::format("over {}, since the later blocks share their weights", distinct_block_count));
  read_attention(imported, "initial.encoder_1.layers.0.attn", "n_head_pair", "performer_L_opts");
  read_attention(imported, "msa2msa.encoder_1.layers.0.attn", "n_head_msa", "performer_N_opts");
}

void read_distances(ImportedConfig& imported) {
  imported.keys = {{"architecture", "rosettafold_distances"},
                   {"d_pair", imported.size("resnet_dist.layer.1.weight", 1)}};
  mark_dynamic_dims_unknown(imported, {"residues"});
}

}  // namespace

bool infer_rosettafold_config(ImportedConfig& imported) {
  // Each network is identified by a weight that none of the later entries has.
  const std::pair<const char*, void (*)(ImportedConfig&)> readers[] = {
      {"pair2msa.encoder.layers.0.proj_pair_1.weight", read_two_track},
      {"encoder_L.layers.0.ff.linear1.weight", read_template_embedding},
      {"msa2pair.coevol.proj_2.weight", read_block},
      {"layers.0.attn_L.to_query.weight", read_axial_encoder},
      {"resnet_dist.layer.1.weight", read_distances}};
  const auto* found =
      std::ranges::find_if(readers, [&](const auto& reader) { return imported.has(reader.first); });
  if (found == std::end(readers)) return false;
  found->second(imported);
  return true;
}

}  // namespace diecast::rosettafold
