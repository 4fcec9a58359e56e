// What torch.save and torch.jit.save write: a pickle whose tensors are views of storages kept outside it.
#pragma once

#include <optional>

#include "compiler/io/tensors/tensors.h"
#include "compiler/io/zip.h"

namespace diecast {

// Empty if the archive is not PyTorch's.
std::optional<TensorFile> read_pytorch_zip(const ZipMembers& members);

// The format before PyTorch 1.6: five pickles in a row, then the storages.
bool is_pytorch_stream(std::string_view first_bytes);
TensorFile read_pytorch_stream(const Bytes& file);

}  // namespace diecast
