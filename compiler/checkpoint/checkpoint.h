// A checkpoint's effective tensors, with training wrappers and parametrizations resolved.
#pragma once

#include "compiler/io/tensors/tensors.h"

namespace diecast {

struct Checkpoint {
  std::filesystem::path path;  // empty without weights
  TensorFile tensors;
  std::string prefix;                     // the --weights-prefix: empty, or ending in a dot
  std::filesystem::path saved_directory;  // the model directory that a library saved them in, if one did
  std::string trained_as;                 // the transformers class that saved them, if that is known
  bool had_chunks = false;                // whether it held DINOv2's blocks in chunks

  // The key in `tensors` of the weight that was saved under this key.
  std::string normalize_key(const std::string& saved) const;
};

// Strips wrappers' names from the keys, resolves parametrizations, and selects the keys under `prefix`.
Checkpoint normalize_checkpoint(const std::filesystem::path& path, const TensorFile& saved,
                                const std::string& prefix = "");

// Reads `weights`, or else the weights in the model directory, and merges a LoRA adapter into them. Either
// path may be empty.
Checkpoint read_checkpoint(const std::filesystem::path& weights, const std::filesystem::path& model_directory,
                           const std::string& prefix);

// The first key whose trailing components are `name`; null if there is none.
const std::string* find_key(const TensorFile& tensors, const std::string& name);

// Formats the first keys, followed by the number of omitted ones.
std::string format_truncated_list(const std::vector<std::string>& keys, std::size_t max = 3);

// Formats a sample of keys that shows the naming scheme.
std::string format_sample_keys(const TensorFile& tensors);

}  // namespace diecast
