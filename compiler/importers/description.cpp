#include "compiler/importers/description.h"

#include "compiler/architectures/architectures.h"
#include "compiler/config/schema.h"
#include "compiler/importers/model_directory.h"

namespace diecast {

namespace fs = std::filesystem;

namespace {

constexpr std::size_t kMaxLayers = 2000;

std::size_t count_layers(const Json& owner) {
  std::size_t count = 0;
  if (owner.contains("layers")) {
    for (const Json& layer : owner["layers"]) count += 1 + count_layers(layer);
  }
  return count;
}

// Layers are counted first, since that is far quicker than checking each.
void check(Document& description) {
  if (count_layers(description.value) > kMaxLayers)
    description.root()["layers"].reject("the description exceeds the limit of {} layers; use a repeat",
                                        kMaxLayers);
  validate_and_apply_defaults(description);
}

Json expand_architecture(const Node& shorthand, const Checkpoint& checkpoint) {
  if (shorthand["architecture"] == "vit") return expand_vit(shorthand, checkpoint);
  static const std::map<std::string, Json (*)(const Node&)> others = {
      {"axial_encoder", rosettafold::expand_axial_encoder},
      {"template_embedding", rosettafold::expand_template_embedding},
      {"rosettafold_block", rosettafold::expand_block},
      {"rosettafold_distances", rosettafold::expand_distances},
      {"rosettafold_2track", rosettafold::expand_two_track}};
  return others.at(shorthand["architecture"].text())(shorthand);
}

// Without "crop", the "resize" in a file was chosen for the file's image size, which --set may have changed.
void keep_crop_margin(Document& description, const Json& original_image_size,
                      const Json& original_preprocessing) {
  const Node root = description.root(), preprocessing = root["preprocessing"];
  const bool is_unchanged = original_preprocessing.contains("resize") &&
                            !preprocessing.location().from_option &&
                            !preprocessing["resize"].location().from_option;
  if (!is_unchanged || original_image_size.is_null() || root["image_size"].json() == original_image_size)
    return;
  if (preprocessing.has("crop") || original_preprocessing.value("center_crop", Json()) == false) return;
  description.value["preprocessing"]["crop"] = original_image_size;
}

}  // namespace

Description describe(Document given, Checkpoint checkpoint) {
  check(given);
  if (!given.value.contains("name")) given.value["name"] = fs::path(given.file).stem();
  const Node root = given.root(), architecture = root["architecture"];
  Document stack = given;
  if (architecture != "stack") {
    stack.value = expand_architecture(root, checkpoint);
    stack.value["architecture"] = "stack";
    for (const char* key : {"name", "labels", "label_scores", "preprocessing"}) {
      if (root.has(key)) stack.value[key] = root[key].json();
    }
    stack.locations = architecture.location();
    check(stack);
  }
  return {std::move(given), std::move(stack), std::move(checkpoint), ""};
}

Description apply_setting(Description description, std::string_view setting) {
  description.given.set(setting);
  Description result = describe(std::move(description.given), std::move(description.checkpoint));
  result.preprocessing_error = description.preprocessing_error;
  return result;
}

Description load_description(const fs::path& model, std::span<const std::string> settings,
                             const fs::path& weights, const std::string& weights_prefix) {
  const bool is_directory =
      fs::is_directory(model) || (model.filename() == "config.json" && fs::exists(model) &&
                                  is_library_config(Document::read(model).value));
  const fs::path directory = !is_directory             ? fs::path()
                             : fs::is_directory(model) ? model
                                                       : fs::absolute(model).parent_path();
  Checkpoint checkpoint = read_checkpoint(weights, directory, weights_prefix);
  auto [given, preprocessing_error] =
      is_directory ? describe_directory(directory, checkpoint) : ModelDirectory{Document::read(model), ""};
  const Json original_image_size = given.root()["image_size"].json();
  const Json original_preprocessing = given.root()["preprocessing"].json();
  for (const std::string& setting : settings) given.set(setting);
  keep_crop_margin(given, original_image_size, original_preprocessing);
  if (is_directory) check_added_classifier(directory, given.root(), checkpoint);
  Description description = describe(std::move(given), std::move(checkpoint));
  description.preprocessing_error = preprocessing_error;
  return description;
}

}  // namespace diecast
