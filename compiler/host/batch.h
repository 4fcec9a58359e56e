// The inputs of one run, as generated code takes them.
#pragma once

#include "compiler/host/compilation.h"

namespace diecast {

// One of the two vectors is in use.
struct HostTensor {
  Dims dims;
  std::vector<float> floats{};
  std::vector<int64_t> integers{};

  std::span<const std::byte> bytes() const {
    return floats.empty() ? std::as_bytes(std::span(integers)) : std::as_bytes(std::span(floats));
  }
  Array to_array() const;
  // One index of the first axis of floats, which stays with size 1.
  HostTensor sample(int64_t index) const;
};

std::vector<Array> to_arrays(const std::vector<HostTensor>& tensors);

struct Batch {
  std::vector<HostTensor> inputs;
  DynamicDims dynamic_dims;
};

// Rejects tensors whose shapes do not match the model, and suggests the --set options that fix the mismatch.
// `format_hint` is appended to the error for an unreadable file.
Batch read_batch(const Compilation& compilation, const std::filesystem::path& path,
                 std::string_view format_hint = "");

// From the `dims` of `inputs`, which were read from `path`. Rejects shapes as read_batch() does.
DynamicDims resolve_dynamic_dims(const Compilation& compilation, std::span<const HostTensor> inputs,
                                 const std::filesystem::path& path);

Batch make_seeded_batch(const Compilation& compilation, const DynamicDims& dynamic_dims, uint64_t seed);

// The tensor for a model input. Rejects a missing one. A single tensor matches a single input under any name.
const StoredTensor& find_tensor(const nn::TensorSpec& spec, std::size_t specs, const TensorFile& file,
                                const std::filesystem::path& path);

}  // namespace diecast
