// The code that the fuzzers run on each input, and the tests on each sample. The only valid failure is an
// InputError.
#pragma once

#include <cstring>
#include <numeric>

#include "compiler/io/tensors/numpy.h"
#include "compiler/io/tensors/pytorch.h"
#include "compiler/io/tensors/safetensors.h"
#include "compiler/support/input_error.h"

namespace diecast {

inline Bytes in_memory(std::string_view bytes) {
  return {"input", bytes.size(), [bytes](std::uint64_t offset, std::span<char> into) {
            bytes.copy(into.data(), into.size(), offset);
          }};
}

// Returns how many tensors could be read.
inline int read_every_tensor(const std::function<TensorFile()>& open) {
  constexpr std::int64_t kMaxElements = 1 << 16;  // a stride of zero lets a small file claim any size
  int read = 0;
  try {
    for (const auto& [name, tensor] : open()) {
      const auto count = std::accumulate(tensor.shape.begin(), tensor.shape.end(), 1L, std::multiplies());
      if (count > kMaxElements) continue;
      std::vector<float> values(count);
      tensor.read_floats(values);
      ++read;
    }
  } catch (const InputError&) {
    return read;
  }
  return read;
}

// Parses the input as a legacy-format file, and as an archive's pickle, which bypasses the zip checksum.
inline int fuzz_pickle(std::string_view input) {
  static const std::string kStorage(256, '\1');
  ZipMembers members = {{"archive/data.pkl", in_memory(input)}};
  for (int key = 0; key < 10; ++key)
    members.emplace(fmt::format("archive/data/{}", key), in_memory(kStorage));
  return read_every_tensor([&] { return read_pytorch_stream(in_memory(input)); }) +
         read_every_tensor([&] { return read_pytorch_zip(members).value_or(TensorFile{}); });
}

inline int fuzz_safetensors(std::string_view input) {
  return read_every_tensor([&] { return read_safetensors(in_memory(input)); });
}

inline int fuzz_npy(std::string_view input) {
  return read_every_tensor([&] { return read_npy(in_memory(input)); });
}

}  // namespace diecast
