// A model as the user gave it, with the checkpoint that goes with it.
#pragma once

#include "compiler/checkpoint/checkpoint.h"
#include "compiler/config/document.h"

namespace diecast {

struct Description {
  Document given;  // with defaults filled in
  Document stack;
  Checkpoint checkpoint;
  std::string preprocessing_error;  // see ModelDirectory
};

// `model` is a description or a model directory, and `settings` are KEY=JSON. The last two may be empty.
Description load_description(const std::filesystem::path& model, std::span<const std::string> settings,
                             const std::filesystem::path& weights, const std::string& weights_prefix);

// Checks a description and expands it to a stack.
Description describe(Document given, Checkpoint checkpoint = {});

// Returns the description with one more KEY=JSON setting applied.
Description apply_setting(Description description, std::string_view setting);

}  // namespace diecast
