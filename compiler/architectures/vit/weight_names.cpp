#include "compiler/architectures/vit/weight_names.h"

#include "compiler/checkpoint/family.h"
#include "compiler/support/array.h"

namespace diecast {

namespace {

// Selects the matching family with the largest number of match conditions.
const Json& get_weights_section(const RuleContext& rule_context) {
  const Json* best = &families().at("vit_pytorch")["weights"];
  for (const auto& [stem, family] : families()) {
    if (family["declares_match_conditions"] == false) continue;
    const Json& match_conditions = family["weights"]["match_conditions"];
    const bool fits = std::ranges::all_of(
        match_conditions, [&](const Json& condition) { return rule_context.meet(condition); });
    if (fits && match_conditions.size() > (*best)["match_conditions"].size()) best = &family["weights"];
  }
  return *best;
}

void substitute_key_prefix(Json& names, const std::string& body) {
  constexpr std::string_view kBlank = "{body}";
  if (names.is_string() && names.get<std::string>().starts_with(kBlank))
    names = body + names.get<std::string>().substr(kBlank.size());
  if (!names.is_structured()) return;
  for (Json& part : names) substitute_key_prefix(part, body);
}

// A model with a head stores its backbone under a prefix.
std::string get_body(const TensorFile& checkpoint, const Json& key_prefixes, const Json& patch) {
  for (const Json& body : key_prefixes) {
    Json name = patch;
    substitute_key_prefix(name, body);
    if (find_key(checkpoint, name.get<std::string>() + ".weight")) return body;
  }
  return "";
}

VitNames to_names(Json unread) {
  VitNames n;
#define DIECAST_TAKE(member)                                      \
  if (unread.contains(#member)) unread[#member].get_to(n.member); \
  unread.erase(#member);
  NLOHMANN_JSON_PASTE(
      DIECAST_TAKE, library, patch, patch_norm_in, patch_norm_out, class_token, distillation_token, registers,
      positions, pre_norm, shared_relative_table, rotary_frequencies, block, attention_norm, qkv, query_bias,
      value_bias, query_norm, key_norm, relative_table, attention_inner_norm, attention_out, attention_scale,
      mlp_norm, up, mlp_inner_norm, down, mlp_scale, probe, pool_qkv, pool_out, pool_mlp_norm, pool_up,
      pool_down, final_norm, pool_norm, pooler, projection, head, distillation_head, patch_is_convolution,
      projection_is_transposed, may_offset_positions, averages_two_tokens, final_norm_position,
      final_norm_position_varies, implied, required_options, ignored_keys)
#undef DIECAST_TAKE
  if (!unread.empty()) throw std::logic_error("a family sets unknown names: " + unread.dump());
  return n;
}

}  // namespace

VitNames find_vit_names(const TensorFile& checkpoint, bool patch_norm) {
  const RuleContext rule_context{checkpoint,
                                 {{"checkpoint", !checkpoint.empty()}, {"patch_norm", patch_norm}}};
  const Json& section = get_weights_section(rule_context);
  Json table = rule_context.apply(section["rules"]);
  substitute_key_prefix(table,
                        get_body(checkpoint, section.value("key_prefixes", Json::array()), table["patch"]));
  VitNames n = to_names(table);

  const std::string landmark = n.patch + ".weight";
  if (const std::string* key = find_key(checkpoint, landmark))
    n.prefix = key->substr(0, key->size() - landmark.size());
  // A model's only norm at the end is its final one, whatever the library calls it.
  const auto has_norm = [&](const std::string& name) {
    return find_model_tensor(checkpoint, n, name + ".weight") != nullptr;
  };
  if (has_norm(n.pool_norm) && !has_norm(n.final_norm)) {
    n.final_norm = n.pool_norm;
    n.final_norm_position = "after_pool";
  }
  return n;
}

const StoredTensor* find_model_tensor(const TensorFile& checkpoint, const VitNames& names,
                                      const std::string& key) {
  const auto found = checkpoint.find(names.prefix + key);
  // Some libraries store an empty tensor for tokens that they do not have.
  if (key.empty() || found == checkpoint.end() || count_elements(found->second.shape) == 0) return nullptr;
  return &found->second;
}

}  // namespace diecast
