// A `vit` from its image to the end of its blocks.
#include "compiler/architectures/vit/layer_builder.h"

namespace diecast {

namespace {

class VitTrunk : VitLayerBuilder {
 public:
  VitTrunk(const Node& description, const VitNames& names, const Json& outputs)
      : VitLayerBuilder(description, names), outputs_(outputs) {}

  std::vector<Json> layers() && {
    embed();
    blocks();
    return std::move(layers_);
  }

 private:
  using Cells = std::array<std::int64_t, 2>;

  Cells grid(const char* key = "image_size") const {
    const auto image = d_[key].pair(), patch = d_["patch_size"].pair();
    if (!patches_fit(image, patch, is("drop_partial_patches"))) {
      const Node error_node = d_[key].location().from_option ? d_[key] : d_["patch_size"];
      error_node.reject("patches of {}x{} do not divide an image of {}x{}; make {} a multiple of patch_size",
                        patch[0], patch[1], image[0], image[1], key);
    }
    return {image[0] / patch[0], image[1] / patch[1]};
  }
  Cells trained_grid() const { return d_.has("trained_image_size") ? grid("trained_image_size") : grid(); }

  void add_learned_positions() {
    push("positions", {{"weights", get_name_or(n_.positions, "positions")}});
    if (grid() == trained_grid()) return;
    if (!d_.has("position_resize")) {
      d_["image_size"].reject(
          "got a grid of {}x{} patches; the positions were learned for {}x{}, so set \"position_resize\" to "
          "\"cut\" (as vit-pytorch does), \"bilinear\", \"bicubic\" or \"bicubic_antialias\"",
          grid()[0], grid()[1], trained_grid()[0], trained_grid()[1]);
    }
    Json& table = layers_.back();
    table.update(
        {{"grid", grid()}, {"trained_grid", trained_grid()}, {"resize", d_["position_resize"].json()}});
    if (is("position_offset")) table["offset"] = d_["position_offset"].json();
  }

  void add_positions() {
    const Node kind = d_["positions"];
    if (kind == "none") return;
    if (kind == "learned") return add_learned_positions();
    push("sine_positions",
         {{"grid", grid()}, {"order", "columns_first"}, {"endpoint", kind == "simple_vit_sincos"}});
  }

  void project_patches() {
    grid();  // reports errors at the description's keys
    Json patches = {{"patch_size", d_["patch_size"].json()},
                    {"width", number("dim")},
                    {"weights", n_.patch},
                    {"bias", is("patch_bias")},
                    {"order", n_.patch_is_convolution ? "channels" : "pixels"}};
    if (is("drop_partial_patches")) patches["drop_partial_patches"] = true;
    if (is("patch_norm"))
      patches.update(
          {{"norm", n_.patch_norm_in}, {"norm_kind", d_["norm_kind"].json()}, {"epsilon", epsilon()}});
    push("patch_embedding", patches);
    if (is("patch_norm") || is("projection_norm"))
      layers_.push_back(norm(get_name_or(n_.patch_norm_out, "projection_norm"), "projection_norm"));
  }

  void embed() {
    project_patches();
    const auto insert = [&](const char* option, const std::string& weights, std::int64_t count,
                            std::int64_t at) {
      if (is(option))
        push("tokens",
             {{"name", option}, {"weights", get_name_or(weights, option)}, {"count", count}, {"at", at}});
    };
    const Node positioned = d_["position_tokens"];
    if (positioned == "patches") add_positions();
    insert("class_token", n_.class_token, 1, 0);
    insert("distillation_token", n_.distillation_token, 1, 1);
    if (positioned == "not_registers") add_positions();
    insert("registers", n_.registers, number("registers"), count_leading_tokens() - number("registers"));
    if (positioned == "all") add_positions();
    if (is("pre_norm")) layers_.push_back(norm(get_name_or(n_.pre_norm, "pre_norm"), "pre_norm"));
  }

  std::string key(const std::string& name, const char* ours = "") const {
    return n_.block + get_name_or(name, ours);
  }

  Json keys(const std::vector<std::string>& names) const {
    Json list;
    for (const std::string& name : names) list.push_back(key(name));
    return unwrap_single_name(list);
  }

  Json make_inner_norm(const std::string& weights, const char* name) const {
    return Json::array({norm(key(weights, name), name)});
  }

  Json qkv_bias() const {
    Json biases = d_["qkv_bias"].json();
    if (biases.is_array() && std::ranges::count(biases, biases[0]) == 3) return biases[0];
    // Biases that are stored separately from their matrix apply only to Q and V, as the checkpoint check
    // established.
    if (!n_.query_bias.empty()) return {key(n_.query_bias), false, key(n_.value_bias)};
    return biases;
  }

  Json make_relative_positions() const {
    const Node kind = d_["relative_positions"];
    Json tables;
    if (kind != "shared") tables.push_back(key(n_.relative_table, "relative_positions"));
    if (kind != "per_block") tables.push_back(get_name_or(n_.shared_relative_table, "relative_positions"));
    if (grid() != trained_grid() && !d_.has("relative_resize")) {
      d_["image_size"].reject(
          "the relative positions were learned for another size; keep that size, or set \"relative_resize\": "
          "\"bilinear\" to resize them as transformers does");
    }
    return {{"weights", unwrap_single_name(tables)}, {"grid", grid()}, {"trained_grid", trained_grid()}};
  }

  Json attention() const {
    Json result = {{"heads", number("heads")},
                   {"head_width", number("dim_head")},
                   {"qkv", keys(n_.qkv)},
                   {"qkv_bias", qkv_bias()},
                   {"output_bias", is("output_bias")}};
    if (d_.json().value("output_projection", number("heads") != 1 || number("dim_head") != number("dim")))
      result["output"] = key(n_.attention_out);
    if (d_.has("attention_scale")) result["scale"] = d_["attention_scale"].json();
    if (is("qk_norm")) {
      result["qk_norm"] = {{"weights", {key(n_.query_norm, "query_norm"), key(n_.key_norm, "key_norm")}},
                           {"kind", d_["norm_kind"].json()},
                           {"epsilon", epsilon()}};
    }
    if (is("rotary")) {
      result["rotary"] = d_["rotary"].json();
      result["rotary"].emplace("grid", grid());
      if (!n_.rotary_frequencies.empty()) result["rotary"].emplace("frequencies", n_.rotary_frequencies);
    }
    if (d_["relative_positions"] != "none") result["relative_positions"] = make_relative_positions();
    if (is("attention_inner_norm"))
      result["layers"] = make_inner_norm(n_.attention_inner_norm, "attention_inner_norm");
    return layer("attention", result);
  }

  Json feed_forward() const {
    Json result = {{"hidden", number("mlp_dim")}, {"activation", activation()}, {"up", keys(n_.up)},
                   {"down", key(n_.down)},        {"gated", is("gated_mlp")},   {"bias", is("mlp_bias")}};
    if (is("mlp_inner_norm")) result["layers"] = make_inner_norm(n_.mlp_inner_norm, "mlp_inner_norm");
    return layer("feed_forward", result);
  }

  Json make_branch(const char* name, const Json& work, const std::string& norm_key,
                   const std::string& scale_key) const {
    std::vector<Json> steps = {norm(norm_key), work};
    if (is("post_norm")) std::swap(steps[0], steps[1]);
    if (is("layer_scale")) steps.push_back(layer("gain", {{"weights", scale_key}}));
    return residual(name, steps);
  }

  bool is_output(const char* kind, std::int64_t block) const {
    return std::ranges::contains(outputs_, Json(fmt::format("{}.{}", kind, block)));
  }

  Json block(std::int64_t index) const {
    Json mixing = attention();
    if (is_output("attention", index)) mixing["map_as"] = fmt::format("attention.{}", index);
    return {
        make_branch("attention", mixing, key(n_.attention_norm), key(n_.attention_scale, "attention_scale")),
        make_branch("mlp", feed_forward(), key(n_.mlp_norm), key(n_.mlp_scale, "mlp_scale"))};
  }

  // One repeat, split only where an output reads an inner block.
  void blocks() {
    for (std::int64_t first = 0, last = 0; last < number("depth"); ++last) {
      const bool partitioning =
          is_output("hidden", last) || is_output("attention", last) || is_output("attention", last + 1);
      if (!partitioning && last + 1 < number("depth")) continue;
      push("repeat", {{"first", first}, {"count", last + 1 - first}, {"layers", block(first)}});
      layers_.back()["as"] = fmt::format("hidden.{}", last);
      first = last + 1;
    }
  }

  const Json& outputs_;
};

}  // namespace

std::vector<Json> make_vit_trunk(const Node& description, const VitNames& names, const Json& outputs) {
  return VitTrunk(description, names, outputs).layers();
}

}  // namespace diecast
