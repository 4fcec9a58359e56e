// The dtype, shape and strides of a tensor in a file. Every format's reader produces this layout.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "compiler/io/bytes.h"
#include "compiler/io/tensors/tensors.h"

namespace diecast {

struct StridedArray {
  std::string dtype;  // as safetensors names it
  Dims shape;
  Dims strides;  // in elements
  bool big_endian = false;
};

// Empty for a type that does not hold real numbers.
std::optional<int> element_bytes(std::string_view dtype);

// Rejects negative and excessive sizes. `context` names the tensor in the message.
std::int64_t get_checked_element_count(const Dims& shape, const std::string& location);

// For a shape that has passed get_checked_element_count.
Dims get_row_major_strides(const Dims& shape);

// `bytes` starts at the first element. A tensor of an unknown type is rejected only when it is read.
StoredTensor make_stored_tensor(const StridedArray& array, const Bytes& bytes, const std::string& location);

// Every element, in row-major order.
std::vector<double> read_values(const StoredTensor& tensor);

// A tensor that `change` makes from the values of `source` whenever it is read.
StoredTensor make_derived_tensor(const StoredTensor& source,
                                 const std::function<void(std::span<double>)>& change);

}  // namespace diecast
