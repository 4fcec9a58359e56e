// Names of models on the Hugging Face Hub, which only the Python package downloads.
#pragma once

#include <filesystem>

namespace diecast {

// Throws an InputError if `path` does not exist and has the form OWNER/NAME or OWNER/NAME@REVISION.
void reject_hub_name(const std::filesystem::path& path);

}  // namespace diecast
