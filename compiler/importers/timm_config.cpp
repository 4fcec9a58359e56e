// timm's config.json, where the architecture name implies the model's default arguments.
#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Regex.h>

#include <cmath>

#include "compiler/config/preprocessing.h"
#include "compiler/importers/model_directory.h"
#include "compiler/support/embedded.h"

namespace diecast {

namespace {

// Without the tag of its weights, which timm_wrapper may have.
std::string get_architecture(const Node& config) {
  return llvm::StringRef(config["architecture"].text()).split('.').first.str();
}

const Json& get_timm_family(const Node& config) {
  if (!config.has("architecture"))
    config.reject("it has no \"model_type\" or \"architecture\"; give a transformers or timm directory");
  const Node name = config["architecture"];
  if (const Json* family = find_family(get_architecture(config), "architectures")) return *family;
  name.reject(
      "Diecast does not compute {}; it takes timm's ViT, DeiT, EVA and BEiT, but no hybrids, windows, "
      "NaFlex, "
      "parallel blocks, differential attention, grouped queries or learned rotary frequencies",
      format_truncated(name.json()));
}

// The arguments that timm's function of this name gives to the model's class.
Json get_default_arguments(const Node& config) {
  const Json& section = get_timm_family(config)["config"];
  const std::string name = get_architecture(config);
  Json arguments = section["defaults"];
  llvm::SmallVector<llvm::StringRef> parts;
  if (llvm::Regex("_patch([0-9]+)").match(name, &parts)) {
    const int patch = std::stoi(parts[1].str());
    arguments["patch_size"] = {patch, patch};
  }
  for (const Json& variant : section["variants"]) {
    if (llvm::Regex(variant[0].get<std::string>()).match(name)) arguments.update(variant[1]);
  }
  return arguments;
}

void reject_unknown_arguments(const Node& arguments, const Json& section) {
  if (!arguments.json().is_null() && !arguments.json().is_object()) arguments.reject_type("an object");
  for (const auto& [key, value] : arguments.json().items()) {
    if (!section["defaults"].contains(key) && !matches_any(section["ignored"], key))
      arguments[key].reject("Diecast does not compute this variant; got {}", format_truncated(value));
  }
}

// The oldest configs have these keys at the top.
Node get_pretrained_settings(const Node& config) {
  return config.has("pretrained_cfg") ? config["pretrained_cfg"] : config;
}

struct Sizes {
  std::int64_t channels = 3;
  std::array<std::int64_t, 2> model;               // that the position table is built for
  std::array<std::int64_t, 2> image = {224, 224};  // that the transform gives
};

Sizes get_sizes(const Node& config) {
  const Node settings = get_pretrained_settings(config), arguments = config["model_args"];
  Sizes sizes{.model = get_default_arguments(config)["img_size"]};
  if (const Node input = settings["input_size"]; input.json().size() == 3) {
    sizes.channels = input.items()[0].integer();
    sizes.image = {input.items()[1].integer(), input.items()[2].integer()};
  }
  sizes.channels = integer_or(arguments["in_chans"], sizes.channels);
  const bool is_fixed = is_on(settings["fixed_input_size"]) && !is_on(arguments["dynamic_img_size"]);
  if (is_fixed) sizes.model = sizes.image;
  if (arguments.has("img_size")) sizes.model = arguments["img_size"].pair();
  if (is_fixed) sizes.image = sizes.model;
  return sizes;
}

// timm resamples a table of another size on load, so the checkpoint takes precedence.
void fit_to_stored_positions(const TensorFile& checkpoint, const std::array<std::int64_t, 2>& patch,
                             const Sizes& sizes, Json& d) {
  const std::string* key = find_key(checkpoint, "pos_embed");
  if (!key || checkpoint.at(*key).shape.size() != 3 || patch[0] < 1 || patch[1] < 1) return;
  const std::int64_t leading =
      d.value("position_tokens", "") == "patches"
          ? 0
          : d.value("class_token", true) + d.value("distillation_token", false) + d.value("registers", 0);
  const std::int64_t cells = std::max<std::int64_t>(checkpoint.at(*key).shape[1] - leading, 0);
  const std::int64_t side = std::lround(std::sqrt(cells));
  const std::int64_t rows = sizes.model[0] / patch[0], columns = sizes.model[1] / patch[1];
  const bool fits = columns > 0 && cells % columns == 0 && cells / columns == rows;
  // A second resampling, to the image's size, would not equal a single one. That case is rejected later.
  if (!fits && side * side == cells && sizes.model == sizes.image)
    d["trained_image_size"] = {side * patch[0], side * patch[1]};
}

// `label_names` is a list, or an object by index. With `label_descriptions`, they are keys to those.
std::vector<std::string> get_labels(const Node& config, std::int64_t classes) {
  const auto find = [&](const char* key) {
    return config.has(key) ? config[key] : get_pretrained_settings(config)[key];
  };
  const Node names = config.has("labels") ? config["labels"] : find("label_names"),
             descriptions = find("label_descriptions");
  std::vector<std::string> labels;
  if (is_on(names)) {
    const std::vector<Node> listed = names.json().is_array() ? names.items() : std::vector<Node>();
    for (std::int64_t i = 0; i < classes; ++i) {
      const Json name = i < std::ssize(listed)
                            ? listed[i].json()
                            : json_or(names[std::to_string(i)], fmt::format("class {}", i));
      const std::string text = name.is_string() ? name.get<std::string>() : format_truncated(name);
      labels.push_back(text_or(descriptions[text], text));
    }
  } else if (classes == 1000) {  // timm assumes ImageNet labels for any such model
    llvm::SmallVector<llvm::StringRef> lines;
    llvm::StringRef(get_embedded_files().at("compiler/importers/imagenet_labels.txt"))
        .trim()
        .split(lines, '\n');
    labels.assign(lines.begin() + 1, lines.end());  // after the attribution header
  }
  return labels;
}

// timm ignores the config's top-level "global_pool". It applies here to a checkpoint with fc_norm, which
// needs it.
bool averages_by_top_key(const Node& config, const TensorFile& checkpoint) {
  const Node arguments = config["model_args"];
  return config["global_pool"] == "avg" && !arguments.has("fc_norm") && !arguments.has("use_fc_norm") &&
         (checkpoint.empty() || find_key(checkpoint, "fc_norm.weight"));
}

std::int64_t get_classes(const Node& config, const TensorFile& checkpoint) {
  // transformers' wrapper keeps the number in its config even where it builds no head.
  if (config["model_type"] == "timm_wrapper") {
    const bool has_head = checkpoint.empty() ? get_class(config) != "TimmWrapperModel"
                                             : find_key(checkpoint, "head.weight") != nullptr;
    if (!has_head) return 0;
  }
  const std::int64_t pretrained = integer_or(get_pretrained_settings(config)["num_classes"], 1000);
  return integer_or(config["num_classes"], integer_or(config["model_args"]["num_classes"], pretrained));
}

}  // namespace

// timm's transform for evaluation.
Json describe_timm_transform(const Node& config) {
  const Node settings = get_pretrained_settings(config);
  const auto setting = [&](const char* key, const Json& otherwise) {
    return is_on(settings[key]) ? settings[key].json() : otherwise;
  };
  const Json mode = setting("crop_mode", "center"), filter = setting("interpolation", "bicubic");
  if (mode != "center" && mode != "squash")
    throw PreprocessingError(settings["crop_mode"], "Diecast crops only by \"center\" and \"squash\"");
  if (std::ranges::none_of(kFilters, [&](const NamedFilter& known) { return filter == Json(known.name); }))
    throw PreprocessingError(settings["interpolation"],
                             "expected the name of a Pillow filter; got " + format_truncated(filter));
  const double crop_fraction =
      is_on(settings["crop_pct"]) ? std::clamp(settings["crop_pct"].real(), 0.01, 100.0) : 0.875;
  const auto size = get_sizes(config).image;
  const auto before_crop = [&](int axis) {
    return std::floor(static_cast<double>(size[axis]) / crop_fraction);
  };
  Json result = {{"resize", {before_crop(0), before_crop(1)}},
                 {"crop", size},
                 {"crop_rounding", "to_even"},
                 {"filter", filter},
                 {"mean", setting("mean", {0.485, 0.456, 0.406})},
                 {"std", setting("std", {0.229, 0.224, 0.225})}};
  if (mode == "center" && before_crop(0) == before_crop(1)) result["resize"] = before_crop(0);
  if (mode == "center" && before_crop(0) != before_crop(1)) result["keep_ratio"] = true;
  return result;
}

Json describe_timm(const Node& config, const TensorFile& checkpoint) {
  const Json& section = get_timm_family(config)["config"];
  const Node arguments = config["model_args"];
  reject_unknown_arguments(arguments, section);
  const std::int64_t classes = get_classes(config, checkpoint);
  const Json derived = {{"top.architecture", get_architecture(config)}, {"classifier", classes > 0}};
  RuleContext rule_context{checkpoint, derived, get_default_arguments(config), arguments, config};
  if (averages_by_top_key(config, checkpoint)) rule_context.defaults["global_pool"] = "avg";

  const Sizes sizes = get_sizes(config);
  const std::array<std::int64_t, 2> patch =
      arguments.has("patch_size") ? rule_context["patch_size"].value : rule_context.defaults["patch_size"];
  Json d = rule_context.apply(section["rules"]);
  d.update({{"image_size", sizes.model},
            {"patch_size", patch},
            {"channels", sizes.channels},
            {"num_classes", classes},
            {"dim_head", head_width(rule_context["embed_dim"], rule_context["num_heads"])}});
  if (classes == 0 && !flag_or(config["do_pooling"], true)) d["outputs"] = {"tokens"};
  fit_to_stored_positions(checkpoint, patch, sizes, d);
  if (const std::vector<std::string> labels = get_labels(config, classes); !labels.empty())
    d["labels"] = labels;
  return d;
}

}  // namespace diecast
