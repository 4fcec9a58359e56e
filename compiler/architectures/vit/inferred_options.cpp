#include "compiler/architectures/vit/inferred_options.h"

#include <llvm/ADT/STLExtras.h>

#include "compiler/support/array.h"
#include "compiler/support/block_key.h"

namespace diecast {

namespace {

class Tracer {
 public:
  Tracer(const TensorFile& checkpoint, const VitNames& names) : checkpoint_(checkpoint), n_(names) {}

  std::vector<InferredOption> run() {
    for (const auto& [option, value] : n_.implied.items())
      add({option, {value}, fmt::format("this model from {} has a fixed value for it", n_.library)});
    embedding();
    attention();
    mlp();
    // Otherwise the only norm at the end may be described as either.
    if (n_.pool_norm.empty() || n_.pool_norm != n_.final_norm)
      flag("pool_norm", member(n_.pool_norm, "weight"));
    return traces_;
  }

 private:
  // These set a name to empty.
  static std::string member(const std::string& name, const char* of) {
    return name.empty() ? "" : weight_key(name, of);
  }
  std::string get_block_key(const std::string& name) const {
    return name.empty() ? "" : format_block_key(n_.block, 0) + name;
  }

  const StoredTensor* find(const std::string& key) const { return find_model_tensor(checkpoint_, n_, key); }

  std::string get_evidence(const std::string& key) const {
    if (key.empty())
      return fmt::format("Diecast knows no weights for this in a checkpoint from {}", n_.library);
    return find(key) ? "the checkpoint has " + n_.prefix + key : "the checkpoint has no " + key;
  }

  void add(const InferredOption& inferred) {
    if (!std::ranges::contains(traces_, inferred.option, &InferredOption::option))
      traces_.push_back(inferred);
  }

  void infer_choice(const char* option, const std::string& key, const std::vector<Json>& with,
                    const std::vector<Json>& without) {
    add({option, find(key) ? with : without, get_evidence(key)});
  }
  void flag(const char* option, const std::string& key) { infer_choice(option, key, {true}, {false}); }

  // A missing layer is rejected later, by name.
  bool has_layer(const std::string& name) const { return find(member(name, "weight")) != nullptr; }

  void embedding() {
    flag("patch_norm", member(n_.patch_norm_in, "weight"));
    if (n_.patch_norm_in.empty()) flag("projection_norm", member(n_.patch_norm_out, "weight"));
    flag("patch_bias", member(n_.patch, "bias"));
    flag("class_token", n_.class_token);
    flag("distillation_token", n_.distillation_token);
    const StoredTensor* registers = find(n_.registers);
    const std::int64_t count = registers && !registers->shape.empty()
                                   ? count_elements(registers->shape) / registers->shape.back()
                                   : 0;
    add({"registers", {count}, get_evidence(n_.registers)});
    infer_choice("positions", n_.positions, {"learned"}, {"none", "sincos", "simple_vit_sincos"});
    flag("pre_norm", member(n_.pre_norm, "weight"));
  }

  void attention() {
    if (const std::string norm = get_block_key(n_.attention_norm); has_layer(norm))
      infer_choice("norm_kind", member(norm, "bias"), {"layer"}, {"rms", "layer_without_shift"});
    qkv_biases();
    flag("qk_norm", member(get_block_key(n_.query_norm), "weight"));
    const std::string block_table = get_block_key(n_.relative_table);
    if (find(n_.shared_relative_table)) {
      add({"relative_positions",
           {find(block_table) ? "both" : "shared"},
           get_evidence(n_.shared_relative_table)});
    }
    infer_choice("relative_positions", block_table, {"per_block"}, {"none"});
    flag("attention_inner_norm", member(get_block_key(n_.attention_inner_norm), "weight"));
    if (const std::string out = get_block_key(n_.attention_out); has_layer(out))
      flag("output_bias", member(out, "bias"));
  }

  void qkv_biases() {
    std::array<std::string, 3> keys = {get_block_key(n_.query_bias), "", get_block_key(n_.value_bias)};
    for (std::size_t i = 0; i < 3 && n_.query_bias.empty(); ++i)
      keys[i] = member(get_block_key(n_.qkv[std::min(i, n_.qkv.size() - 1)]), "bias");
    const Json each = {find(keys[0]) != nullptr, find(keys[1]) != nullptr, find(keys[2]) != nullptr};
    if (std::ranges::count(each, each[0]) == 3) return add({"qkv_bias", {each[0]}, get_evidence(keys[0])});
    add({"qkv_bias", std::vector<Json>(1, each), "the checkpoint has a bias for only some of Q, K and V"});
  }

  void mlp() {
    flag("layer_scale", get_block_key(n_.mlp_scale));
    flag("mlp_inner_norm", member(get_block_key(n_.mlp_inner_norm), "weight"));
    const std::string up_key = member(get_block_key(n_.up[0]), "weight");
    const StoredTensor* up = find(up_key);
    const StoredTensor* down = find(member(get_block_key(n_.down), "weight"));
    if (!up || !down) return;
    flag("mlp_bias", member(get_block_key(n_.down), "bias"));
    const bool is_gated = n_.up.size() == 2 || count_elements(up->shape) == 2 * count_elements(down->shape);
    add({"gated_mlp", {is_gated}, fmt::format("the MLP with {} is {}gated", up_key, is_gated ? "" : "not ")});
  }

  const TensorFile& checkpoint_;
  const VitNames& n_;
  std::vector<InferredOption> traces_;
};

}  // namespace

std::vector<InferredOption> infer_options(const TensorFile& checkpoint, const VitNames& names) {
  return Tracer(checkpoint, names).run();
}

std::string format_alternatives(const std::vector<Json>& values) {
  return fmt::format("{}", fmt::join(llvm::map_range(values, format_truncated), " or "));
}

}  // namespace diecast
