// The safetensors format: the length of a JSON header, the header, and the tensors' bytes.
#pragma once

#include <ostream>

#include "compiler/io/bytes.h"
#include "compiler/io/tensors/tensors.h"

namespace diecast {

TensorFile read_safetensors(const Bytes& file);

void write_safetensors(std::ostream& stream, std::span<const FloatTensor> tensors,
                       std::span<const std::string> row_files);

}  // namespace diecast
