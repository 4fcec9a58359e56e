// NumPy's .npy, one array, and .npz, a zip archive of them.
#pragma once

#include <ostream>

#include "compiler/io/tensors/tensors.h"
#include "compiler/io/zip.h"

namespace diecast {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

// The array has the empty name.
TensorFile read_npy(const Bytes& file);
TensorFile read_npz(const ZipMembers& members);

void write_npy(std::ostream& stream, const FloatTensor& tensor);
void write_npz(const std::filesystem::path& path, std::span<const FloatTensor> tensors,
               std::span<const std::string> row_files);

}  // namespace diecast
