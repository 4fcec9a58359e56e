// LoRA adapters, as PEFT saves them.
#pragma once

#include "compiler/checkpoint/checkpoint.h"

namespace diecast {

// The adapter's tensor file, if `path` is that file or its directory.
std::optional<std::filesystem::path> find_adapter(const std::filesystem::path& path);

// Adds the low-rank updates to the base's weights, and replaces those that were fully trained.
void merge_adapter(const std::filesystem::path& file, Checkpoint& base);

}  // namespace diecast
