// RAII guard that sets the calling thread's current device.
#ifndef DIECAST_CUDA_DEVICE_H
#define DIECAST_CUDA_DEVICE_H

#include "errors.h"

namespace DIECAST_NAMESPACE::cuda {

class DeviceGuard {
 public:
  explicit DeviceGuard(int device) : status_(checked(cudaGetDevice(&previous_device_))) {
    if (!status_.ok() || previous_device_ == device) return;
    status_ = checked(cudaSetDevice(device));
    has_switched_ = status_.ok();
  }
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard() {
    if (has_switched_) static_cast<void>(cudaSetDevice(previous_device_));
  }

  Status status() const { return status_; }

 private:
  int previous_device_ = 0;
  Status status_;
  bool has_switched_ = false;
};

// Returns `error` unless `address` is accessible to kernels on `device` without peer access.
inline Status check_memory(const void* address, int device, Status error) {
  cudaPointerAttributes attributes{};
  DIECAST_TRY(cudaPointerGetAttributes(&attributes, address));
  const bool is_foreign = attributes.type == cudaMemoryTypeDevice && attributes.device != device;
  return is_foreign || attributes.type == cudaMemoryTypeUnregistered ? error : Status();
}

}  // namespace DIECAST_NAMESPACE::cuda

#endif
