#include "compiler/importers/model_directory.h"

namespace diecast {

namespace fs = std::filesystem;

namespace {

// Null if the directory has no processor. One that is saved with a tokenizer comes first, as in transformers.
Json describe_processor_in(const fs::path& directory, const Json& family) {
  if (fs::exists(directory / "processor_config.json")) {
    const Document both = Document::read(directory / "processor_config.json");
    if (both.root().has("image_processor"))
      return describe_image_processor(both.root()["image_processor"], family);
  }
  if (!fs::exists(directory / "preprocessor_config.json")) return {};
  return describe_image_processor(Document::read(directory / "preprocessor_config.json").root(), family);
}

// A library passes images to a model at its processor's output size.
void add_preprocessing(Json& description, const Json& preprocessing) {
  if (preprocessing.is_null()) return;
  description["preprocessing"] = preprocessing;
  const Json size = preprocessing.value("crop", preprocessing["resize"]);
  if (!size.is_null()) description["image_size"] = size;
}

// The Hugging Face cache keeps a model in models--OWNER--NAME/snapshots/COMMIT.
std::string get_name(const fs::path& directory) {
  const fs::path location = fs::canonical(directory);
  const std::string cache_entry = location.parent_path().parent_path().filename();
  const bool in_cache =
      location.parent_path().filename() == "snapshots" && cache_entry.starts_with("models--");
  return in_cache ? cache_entry.substr(cache_entry.rfind("--") + 2) : location.filename().string();
}

ModelDirectory describe_one_directory(const fs::path& directory, const Checkpoint& checkpoint) {
  if (!fs::exists(directory / "config.json")) {
    reject("{}: this directory has no config.json; give a model directory, or a description",
           directory.string());
  }
  const Document config = Document::read(directory / "config.json");
  const Node root = config.root();
  const bool from_transformers = root.has("model_type") && root["model_type"] != "timm_wrapper";
  Json description =
      from_transformers ? describe_transformers(root, checkpoint) : describe_timm(root, checkpoint.tensors);
  description["architecture"] = "vit";
  description["name"] = get_name(directory);
  description["drop_partial_patches"] = true;  // as a convolution does
  description.emplace("trained_image_size", description["image_size"]);

  std::string preprocessing_error;
  try {
    add_preprocessing(description, from_transformers
                                       ? describe_processor_in(directory, get_transformers_family(root))
                                       : describe_timm_transform(root));
  } catch (const PreprocessingError& error) {
    preprocessing_error = error.what();
  }
  return {{config.file, description, {}}, preprocessing_error};
}

// A fine-tuned copy may have different labels. All other keys must match, since source may have been
// generated from only the model's directory.
void reconcile(Document& model, const Document& tuned) {
  Json tuned_keys = tuned.value;
  for (const char* key : {"labels", "label_scores"}) {
    model.value.erase(key);
    if (tuned_keys.contains(key)) model.value[key] = tuned_keys[key];
  }
  if (!tuned_keys.contains("preprocessing")) tuned_keys.erase("image_size");
  for (const auto& [key, value] : tuned_keys.items()) {
    const bool is_of_the_head = key == "num_classes" || key == "pooler_dim";
    if (is_of_the_head || key == "name" || model.value.value(key, value) == value) continue;
    reject("{}: it gives {} as {}, and {} as {}; give the weights' own directory as MODEL", tuned.file, key,
           format_truncated(value), model.file, format_truncated(model.value[key]));
  }
}

}  // namespace

ModelDirectory describe_directory(const fs::path& directory, const Checkpoint& checkpoint) {
  ModelDirectory model = describe_one_directory(directory, checkpoint);
  if (!checkpoint.saved_directory.empty() && !fs::equivalent(directory, checkpoint.saved_directory))
    reconcile(model.description, describe_one_directory(checkpoint.saved_directory, checkpoint).description);
  return model;
}

void check_added_classifier(const fs::path& directory, const Node& description,
                            const Checkpoint& checkpoint) {
  const std::string* classifier = find_key(checkpoint.tensors, "classifier.weight");
  const bool is_of_known_origin = !checkpoint.saved_directory.empty() || !checkpoint.trained_as.empty();
  // With a pooler, a different check applies, which runs for every description.
  if (!classifier || is_of_known_origin || description.is_explicit("pool") ||
      find_key(checkpoint.tensors, "pooler.dense.weight"))
    return;
  const Document config = Document::read(directory / "config.json");
  if (!get_class(config.root()).ends_with("Model")) return;
  config.root()["architectures"].reject(
      "this model has no classifier, so nothing says what {} reads; add --set pool={}, as in transformers' "
      "own classifiers, or the pooling that it was trained with",
      *classifier, description.json().value("pool", "cls"));
}

}  // namespace diecast
