// Reads a transformers or timm model directory as a `vit` description.
#pragma once

#include "compiler/checkpoint/checkpoint.h"
#include "compiler/checkpoint/family.h"
#include "compiler/config/library_config.h"

namespace diecast {

struct ModelDirectory {
  Document description;
  // Why Diecast cannot prepare images as the library does, if it cannot. Tensors still run.
  std::string preprocessing_error;
};

// `checkpoint` may be empty. It tells whether the model has parts that its config does not mention.
ModelDirectory describe_directory(const std::filesystem::path& directory, const Checkpoint& checkpoint);

// Rejects a classifier of unknown origin on a directory's bare backbone, unless --set has said what it reads.
void check_added_classifier(const std::filesystem::path& directory, const Node& description,
                            const Checkpoint& checkpoint);

// Rejects a type that no family has.
const Json& get_transformers_family(const Node& config);

// These give the description's keys, with `image_size` as the model is built.
Json describe_transformers(const Node& config, const Checkpoint& checkpoint);
Json describe_timm(const Node& config, const TensorFile& checkpoint);

// For a valid setting that Diecast does not reproduce, as opposed to a corrupt file.
struct PreprocessingError : InputError {
  PreprocessingError(const Node& setting, std::string_view cause)
      : InputError(fmt::format("{}: {}", setting.where(), cause)) {}
};

// These give its `preprocessing`, or throw that.
Json describe_image_processor(const Node& processor, const Json& family);
Json describe_timm_transform(const Node& config);

}  // namespace diecast
