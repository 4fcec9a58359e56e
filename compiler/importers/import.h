// Writes a description for a model that has none.
#pragma once

#include <filesystem>
#include <string>

namespace diecast {

// JSON with comments, from a model directory or from the shapes in a checkpoint. A key that cannot be
// known is listed in a comment and left null, which no command accepts.
std::string import_model(const std::filesystem::path& path, const std::string& prefix);

}  // namespace diecast
