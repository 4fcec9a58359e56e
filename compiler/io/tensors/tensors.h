// Named tensors in files, whatever their format.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/io/bytes.h"

namespace diecast {

using Dims = std::vector<std::int64_t>;

// A tensor that stays in its file until it is read.
struct StoredTensor {
  Dims shape;
  std::string dtype;  // as safetensors names it: F32, BF16, I64, ...
  // Fills `values`, which has one entry per element, in row-major order. Thread-safe.
  std::function<void(std::span<double> values)> read;
  std::function<void(std::span<float> values)> read_floats;
};

// Nested containers give names joined by dots.
using TensorFile = std::map<std::string, StoredTensor>;

// `path` is a file of any supported format, or a directory that holds a checkpoint.
TensorFile read_tensors(const std::filesystem::path& path);

// The file or the index of shards that holds a directory's model. An adapter is not one.
std::optional<std::filesystem::path> find_checkpoint(const std::filesystem::path& directory);

struct FloatTensor {
  std::string name;
  Dims shape;
  Bytes values;

  FloatTensor(std::string name, Dims shape, Bytes values)
      : name(std::move(name)), shape(std::move(shape)), values(std::move(values)) {}
  FloatTensor(std::string name, Dims shape, std::span<const float> values)
      : FloatTensor(std::move(name), std::move(shape), Bytes::viewing(std::as_bytes(values))) {}
};

}  // namespace diecast
