// Owns an allocation on the device that was current in allocate().
#ifndef DIECAST_CUDA_MEMORY_H
#define DIECAST_CUDA_MEMORY_H

#include <cstddef>
#include <memory>

#include "device.h"

namespace DIECAST_NAMESPACE::cuda {

class DeviceMemory {
 public:
  Status allocate(std::size_t bytes) {
    int device = 0;
    DIECAST_TRY(cudaGetDevice(&device));
    void* start = nullptr;
    DIECAST_TRY(cudaMalloc(&start, bytes));
    start_ = {start, Free{device}};
    return {};
  }

  // Allocates `bytes` and copies them from the host. On return the copy is visible to every stream.
  Status upload(const void* from, std::size_t bytes) {
    DIECAST_TRY(allocate(bytes));
    DIECAST_TRY(cudaMemcpy(data(), from, bytes, cudaMemcpyHostToDevice));
    return checked(cudaStreamSynchronize(nullptr));
  }

  void* data() const { return start_.get(); }
  int device() const { return start_.get_deleter().device; }

 private:
  struct Free {
    int device;

    // Errors are ignored: a destructor cannot report them, and a device error also fails the next call.
    void operator()(void* start) const {
      const DeviceGuard guard(device);
      static_cast<void>(cudaFree(start));
    }
  };
  std::unique_ptr<void, Free> start_;
};

}  // namespace DIECAST_NAMESPACE::cuda

#endif
