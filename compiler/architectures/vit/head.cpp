// A `vit` from the end of its blocks to its outputs.
#include "compiler/architectures/vit/layer_builder.h"

namespace diecast {

namespace {

class VitHead : VitLayerBuilder {
 public:
  using VitLayerBuilder::VitLayerBuilder;

  std::vector<Json> layers() && {
    check_options();
    embedding();
    if (is("num_classes")) logits();
    return std::move(layers_);
  }

 private:
  bool pools_one_token() const { return d_["pool"] == "cls"; }
  bool pools_two_tokens() const { return d_["pool"] == "mean_cls_distillation"; }
  bool pools_by_attention() const { return d_["pool"].text().starts_with("attention"); }

  void check_options() const {
    if (!is("class_token") &&
        (pools_one_token() || d_["pool"] == "cls_and_mean_patches" || is("distillation_token"))) {
      d_["class_token"].reject(
          "got false; expected true, since \"pool\": {} or distillation reads the class token. Keep the "
          "token, or set \"pool\": \"mean\"",
          format_truncated(d_["pool"].json()));
    }
    if (pools_two_tokens() && !is("distillation_token"))
      d_["pool"].reject("{} requires \"distillation_token\": true; got false",
                        format_truncated(d_["pool"].json()));
    if (is("distilled_head") && !(is("distillation_token") && (pools_one_token() || pools_two_tokens()))) {
      d_["distilled_head"].reject(
          "this key requires \"distillation_token\": true and \"pool\": \"cls\"; got {} and {}",
          is("distillation_token"), format_truncated(d_["pool"].json()));
    }
    if (is("distilled_head") && pools_two_tokens() && (is("pooler_dim") || is("projection_dim")))
      d_["distilled_head"].reject(
          "with this pooling, the heads read the two tokens directly; remove the pooler and the projection");
    if (is("distilled_head") && is("pool_norm"))
      d_["pool_norm"].reject("distilled heads read the tokens directly; remove this key");
    if ((pools_by_attention() || pools_two_tokens() || d_["pool"] == "cls_and_mean_patches") &&
        d_["final_norm"] == "after_pool") {
      d_["pool"].reject("this pooling reads normed tokens; set \"final_norm\": \"before_pool\"");
    }
  }

  void add_attention_pool() {
    const Json options = json_or(d_["attention_pool"], Json::object());
    Json matrices = n_.pool_qkv.empty() ? Json::array({"pool_head.attention.in_proj_"}) : Json(n_.pool_qkv);
    if (!options.value("query_projection", true)) {
      if (n_.pool_qkv.empty()) matrices = {"", "pool_head.attention.kv"};
      if (matrices[0] != "")
        d_["attention_pool"]["query_projection"].reject("{} projects its probe; remove this key", n_.library);
      matrices[0] = nullptr;
    } else if (matrices[0] == "") {
      d_["attention_pool"].reject(
          "this model does not project its probe; set \"query_projection\": false in it");
    }
    push("attention", {{"name", "pool"},
                       {"heads", options.value("heads", number("heads"))},
                       {"probe", get_name_or(n_.probe, "pool_head.probe")},
                       {"qkv", unwrap_single_name(matrices)},
                       {"qkv_bias", options.value("qkv_bias", true)},
                       {"output", get_name_or(n_.pool_out, "pool_head.attention.out_proj")}});
    if (const std::int64_t hidden = options.value("mlp_dim", number("mlp_dim")); hidden > 0) {
      const Json mlp = layer("feed_forward", {{"hidden", hidden},
                                              {"activation", options.value("activation", activation())},
                                              {"up", get_name_or(n_.pool_up, "pool_head.mlp.fc1")},
                                              {"down", get_name_or(n_.pool_down, "pool_head.mlp.fc2")}});
      layers_.push_back(
          residual("pool_mlp", {norm(get_name_or(n_.pool_mlp_norm, "pool_head.layernorm")), mlp}));
    }
    push("pool", {{"kind", "token"}});
  }

  void pool(const std::string& tokens) {
    const Node kind = d_["pool"];
    if (pools_one_token()) return push("pool", {{"from", tokens}, {"kind", "token"}});
    Json read = {{"from", tokens}};
    if (pools_two_tokens()) read["count"] = 2;
    if (kind.text().ends_with("patches")) read["first"] = count_leading_tokens();
    push("select", read);
    if (pools_by_attention()) return add_attention_pool();
    push("pool", {{"kind", "mean"}});
    if (kind != "cls_and_mean_patches") return;
    layers_.back()["as"] = "patch_mean";
    push("pool", {{"from", tokens}, {"kind", "token"}});
    push("combine", {{"kind", "concat"}, {"with", "patch_mean"}});
  }

  void embedding() {
    // A select over all tokens names the tensor at no run-time cost.
    layers_.push_back(d_["final_norm"] == "none" ? layer("select", {}) : norm(n_.final_norm, "final_norm"));
    layers_.back()["as"] = "tokens";
    const bool normed_last = d_["final_norm"] == "after_pool" && !pools_one_token();
    if (is("distilled_head")) push("select", {{"count", 2}, {"as", "two_tokens"}});
    pool(is("distilled_head") ? "two_tokens"
         : normed_last        ? fmt::format("hidden.{}", number("depth") - 1)
                              : "tokens");
    if (normed_last) layers_.push_back(norm(n_.final_norm, "final_norm"));
    if (is("pool_norm")) layers_.push_back(norm(get_name_or(n_.pool_norm, "pool_norm"), "pool_norm"));
    if (is("pooler_dim")) {
      push("linear", {{"name", "pooler"},
                      {"width", number("pooler_dim")},
                      {"weights", get_name_or(n_.pooler, "pooler")}});
      push("activation", {{"kind", "tanh"}});
    }
    if (is("projection_dim")) {
      push("linear", {{"name", "embedding_projection"},
                      {"width", number("projection_dim")},
                      {"bias", false},
                      {"weights", get_name_or(n_.projection, "projection")}});
      if (n_.projection_is_transposed) layers_.back()["transposed"] = true;
    }
    layers_.back()["as"] = "embedding";
  }

  void logits() {
    if (is("distilled_head") && pools_two_tokens()) push("pool", {{"from", "two_tokens"}, {"kind", "token"}});
    push("linear", {{"name", "head"}, {"width", number("num_classes")}, {"weights", n_.head}});
    if (is("distilled_head")) {
      layers_.back().update({{"factor", 0.5}, {"as", "class_logits"}});
      push("pool", {{"from", "two_tokens"}, {"kind", "token"}, {"index", 1}});
      push("linear", {{"name", "distillation_head"},
                      {"width", number("num_classes")},
                      {"weights", n_.distillation_head},
                      {"factor", 0.5}});
      push("combine", {{"kind", "add"}, {"with", "class_logits"}});
    }
    layers_.back()["as"] = "logits";
  }
};

}  // namespace

std::vector<Json> make_vit_head(const Node& description, const VitNames& names) {
  return VitHead(description, names).layers();
}

}  // namespace diecast
