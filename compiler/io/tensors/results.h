// A run's outputs as a file, in the format that its extension names.
#pragma once

#include "compiler/io/tensors/tensors.h"

namespace diecast {

// The name under which results list the input file of each row.
inline constexpr const char* kRowFiles = "files";

// Rejects, before any work is done, a path that write_results() would reject.
void check_results_path(const std::filesystem::path& path, std::span<const std::string> tensor_names,
                        std::span<const std::string> row_files);

// `row_files` may be empty. It becomes an array in .npz, a JSON list in the metadata of .safetensors, and
// NAME.files.txt beside NAME.npy.
void write_results(const std::filesystem::path& path, std::span<const FloatTensor> tensors,
                   std::span<const std::string> row_files = {});

}  // namespace diecast
