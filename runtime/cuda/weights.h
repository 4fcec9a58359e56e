// Packed weights in the memory of the device that is current when they are loaded.
#ifndef DIECAST_CUDA_WEIGHTS_H
#define DIECAST_CUDA_WEIGHTS_H

#include "../weights.h"
#include "memory.h"

namespace DIECAST_NAMESPACE::cuda {

// Immutable once loaded, so any number of streams may share it. A failed load leaves it unchanged.
template <Layout kLayout>
class DeviceWeights {
 public:
  Status load(const char* path, Check check = Check::kContents) {
    PackedWeights<kLayout> file;
    DIECAST_TRY(file.load(path, check));
    return upload(file);
  }

  // Copies a weights file's bytes, which must be 64-byte aligned, from host memory.
  Status view(std::span<const std::byte> bytes, Check check = Check::kContents) {
    PackedWeights<kLayout> file;
    DIECAST_TRY(file.view(bytes, check));
    return upload(file);
  }

  const void* data() const { return memory_.data(); }
  int device() const { return memory_.device(); }

 private:
  Status upload(const PackedWeights<kLayout>& file) {
    DeviceMemory memory;
    DIECAST_TRY(memory.upload(file.data(), kLayout.data_bytes));
    memory_ = std::move(memory);
    return {};
  }

  DeviceMemory memory_;
};

}  // namespace DIECAST_NAMESPACE::cuda

#endif
