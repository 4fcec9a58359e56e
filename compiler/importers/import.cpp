#include "compiler/importers/import.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>

#include "compiler/architectures/vit/checkpoint_checks.h"
#include "compiler/architectures/vit/inferred_options.h"
#include "compiler/config/schema.h"
#include "compiler/importers/description.h"
#include "compiler/importers/imported_config.h"
#include "compiler/support/block_key.h"
#include "compiler/support/printable.h"

namespace diecast {

namespace fs = std::filesystem;

namespace {

class VitImporter : ImportedConfig {
 public:
  explicit VitImporter(ImportedConfig imported) : ImportedConfig(std::move(imported)) { infer_vit_config(); }

  using ImportedConfig::text;

 private:
  // Excludes the tensors of a head that is outside the backbone's prefix.
  void keep_only(const std::string& prefix) {
    if (std::erase_if(checkpoint.tensors,
                      [&](const auto& entry) { return !entry.first.starts_with(prefix); }) > 0)
      heading = fmt::format("// This is only the model under {}.\n", format_truncated(prefix));
  }

  void get_one(const char* key, const std::vector<Json>& values) {
    if (values.size() > 1)
      return unknown(key,
                     fmt::format("one of {}", fmt::join(llvm::map_range(values, format_truncated), ", ")));
    keys[key] = values[0];
  }

  // The pooling used in training can be inferred only from the head's input width.
  std::vector<Json> list_possible_poolings(const VitNames& n) const {
    if (n.implied.contains("pool")) return {n.implied["pool"]};
    const bool has_class_token = has(n.class_token), normed_first = keys["final_norm"] != "after_pool";
    const bool has_leading_tokens = has_class_token || has(n.registers);
    if (has(n.probe) && has_leading_tokens) return {"attention", "attention_patches"};
    if (has(n.probe)) return {"attention"};
    std::optional<std::int64_t> read_width;
    for (const std::string& reader : {n.head, n.pooler}) {
      if (!reader.empty() && has(reader + ".weight")) read_width = size(reader + ".weight", 1);
    }
    if (keys.contains("projection_dim")) read_width = keys["dim"];
    if (read_width == 2 * keys["dim"].get<std::int64_t>()) return {"cls_and_mean_patches"};

    const bool has_two_tokens = has(n.distillation_token) && normed_first;
    std::vector<Json> poolings;
    if (has_class_token && !(has_two_tokens && n.averages_two_tokens)) poolings.emplace_back("cls");
    if (has_two_tokens) poolings.emplace_back("mean_cls_distillation");
    if (keys.contains("distilled_head")) return poolings;
    poolings.emplace_back("mean");
    if (has_leading_tokens) poolings.emplace_back("mean_patches");
    if (has_class_token && normed_first && !read_width) poolings.emplace_back("cls_and_mean_patches");
    return poolings;
  }

  void make_vit_head(const VitNames& n) {
    for (const auto& [key, name] :
         {std::pair("num_classes", n.head), {"pooler_dim", n.pooler}, {"projection_dim", n.projection}}) {
      if (!name.empty() && has(name + ".weight")) keys[key] = size(name + ".weight", 0);
    }
    if (n.projection_is_transposed && has(n.projection)) keys["projection_dim"] = size(n.projection, 1);
    if (keys.contains("pooler_dim") && keys.contains("num_classes"))
      unknown("pooler_dim",
              fmt::format("{} if the classifier reads the pooler, and 0 if it reads the class token",
                          format_truncated(keys["pooler_dim"])));
    if (has(n.distillation_head + ".weight")) keys["distilled_head"] = true;
    keys["final_norm"] =
        find_model_tensor(checkpoint.tensors, n, n.final_norm + ".weight") ? n.final_norm_position : "none";
    get_one("pool", list_possible_poolings(n));
    if (n.final_norm_position_varies)
      unknown("final_norm", R"("before_pool", or "after_pool" with final_ln_after_pool)");
    if (has(n.probe)) {
      keys["attention_pool"] = {{"query_projection", !n.pool_qkv[0].empty()},
                                {"qkv_bias", has(weight_key(n.pool_qkv.back(), "bias"))},
                                {"mlp_dim", n.pool_up.empty() ? 0 : size(n.pool_up + ".weight", 0)}};
    }
  }

  void infer_vit_image(const VitNames& n) {
    if (n.patch_is_convolution) {
      keys.update({{"channels", size(n.patch + ".weight", 1)},
                   {"patch_size", {size(n.patch + ".weight", 2), size(n.patch + ".weight", 3)}}});
    } else {
      unknown("patch_size",
              fmt::format("channels times a patch's pixels is {}", size(n.patch + ".weight", 1)));
    }
    if (keys["positions"] != "learned") return unknown("image_size", "as in the training code");
    const std::int64_t positions = size(n.positions, -2),
                       side = std::lround(std::floor(std::sqrt(positions)));
    if (has(n.registers) && !keys.contains("position_tokens")) {
      get_one("position_tokens", {"all", "patches"});
    } else if (side * side == positions && has(n.class_token)) {
      keys["position_tokens"] = "patches";
    }
    unknown("image_size",
            fmt::format("there are {} positions; a square image would be {} patches wide", positions, side));
  }

  void infer_vit_config() {
    const VitNames n = find_vit_names(checkpoint.tensors, false);
    check_names_are_known(n, checkpoint);
    keep_only(n.prefix);
    const std::string block = format_block_key(n.block, 0);
    keys = {{"architecture", "vit"},
            {"dim", size(n.patch + ".weight", 0)},
            {"mlp_dim", size(block + n.down + ".weight", 1)},
            {"depth", count_blocks(n.block + n.down + ".weight")},
            {"output_projection", has(block + n.attention_out + ".weight")}};
    for (const InferredOption& inferred : infer_options(checkpoint.tensors, n))
      get_one(inferred.option.c_str(), inferred.fitting);
    make_vit_head(n);

    const std::int64_t inner = size(weight_key(block + n.qkv[0], "weight"), 0) / (n.qkv.size() == 1 ? 3 : 1);
    unknown("heads", fmt::format("heads times dim_head is {}", inner));
    keys["dim_head"] = nullptr;
    for (const std::string& key : n.required_options) unknown(key.c_str(), "as in the training code");
    infer_vit_image(n);
  }
};

std::string import_checkpoint(const fs::path& path, const std::string& prefix) {
  ImportedConfig imported{path, read_checkpoint(path, {}, prefix)};
  return rosettafold::infer_rosettafold_config(imported) ? imported.text()
                                                         : VitImporter(std::move(imported)).text();
}

}  // namespace

std::string import_model(const fs::path& path, const std::string& prefix) {
  if (!fs::is_directory(path) || !fs::exists(path / "config.json")) return import_checkpoint(path, prefix);
  const Description loaded = load_description(path, {}, {}, prefix);
  const Json& description = loaded.given.value;
  std::string note;
  if (!loaded.preprocessing_error.empty())
    note = fmt::format("// {}.\n", to_printable(loaded.preprocessing_error));
  if (!description.contains("preprocessing")) note += "// Add \"preprocessing\" to run on images.\n";
  return note + format_json(remove_defaults(description));
}

}  // namespace diecast
