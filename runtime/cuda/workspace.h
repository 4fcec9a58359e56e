// Device memory and a cuBLASLt handle, for one run at a time.
#ifndef DIECAST_CUDA_WORKSPACE_H
#define DIECAST_CUDA_WORKSPACE_H

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>

#include "fifo_cache.h"
#include "layout.h"
#include "memory.h"

namespace DIECAST_NAMESPACE::cuda {

// Error flags that kernels set and wait() reads.
struct Flags {
  int overflowed = 0;
  int has_invalid_index = 0;
};

// The key of the cuBLASLt algorithm cache: see CublasLtGemm::get_shape().
using GemmShape = std::array<std::int64_t, 10>;

struct KernelProperties {
  int resident_blocks;  // per SM
  bool waits_for_previous_grid;
};

// Cached kernel properties, cuBLASLt algorithms and pointer checks.
struct LaunchCache {
  FifoCache<const void*, KernelProperties> kernels{1024};
  FifoCache<GemmShape, std::optional<cublasLtMatmulAlgo_t>> algorithms{512};
  FifoCache<const void*, bool> tensors{256};  // pointers known to be on the device
  bool sets_flags = false;
};

// The workspace regions and device properties that a launcher needs.
struct Resources {
  int device = 0, multiprocessors = 0;
  bool has_fast_tf32 = false;  // three TF32 MMAs are faster than f32 FMAs
  LaunchCache* launch_cache = nullptr;
  cublasLtHandle_t library = nullptr;
  Flags* flags = nullptr;
  std::byte *library_memory = nullptr, *buffers = nullptr, *step_memory = nullptr;
  std::size_t library_bytes = 0;
};

// Bound to the device that is current at construction. If construction fails, every run returns that error.
template <Footprint kFootprint>
class PlannedWorkspace {
 public:
  // Includes padding, so that the memory may have any alignment.
  static constexpr std::size_t bytes() { return 256 + kFootprint.bytes(); }

  // Allocates its own memory.
  PlannedWorkspace() {
    status_ = owned_.allocate(bytes());
    if (status_.ok()) status_ = prepare(owned_.data(), bytes());
  }

  // Borrows at least bytes() of the caller's device memory.
  PlannedWorkspace(void* memory, std::size_t size) { status_ = prepare(memory, size); }

  Status status() const { return status_; }
  const Resources& resources() const { return resources_; }

  // Synchronizes `stream`, and returns the status of the last run on this workspace.
  Status wait(cudaStream_t stream) const {
    DIECAST_TRY(status_);
    const DeviceGuard guard(resources_.device);
    DIECAST_TRY(guard.status());
    Flags flags;
    DIECAST_TRY(cudaMemcpyAsync(&flags, resources_.flags, sizeof(flags), cudaMemcpyDeviceToHost, stream));
    DIECAST_TRY(cudaStreamSynchronize(stream));
    if (flags.has_invalid_index)
      return {Code::kBadArgument, "an index input is negative or past the end of its table"};
    if (!flags.overflowed) return {};
    return {Code::kOverflow,
            "an output is not finite: a value overflowed f16 (use bf16 or f32), or an input is not finite"};
  }

 private:
  struct Destroy {
    void operator()(cublasLtHandle_t handle) const { static_cast<void>(cublasLtDestroy(handle)); }
  };

  Status prepare(void* memory, std::size_t size) {
    if (memory == nullptr || size < bytes())
      return {Code::kBadWorkspace, "the workspace is smaller than Workspace::bytes()"};
    std::byte* const start =
        static_cast<std::byte*>(memory) + -reinterpret_cast<std::uintptr_t>(memory) % 256;
    resources_.flags = reinterpret_cast<Flags*>(start);
    resources_.library_memory = start + Footprint::kFlags;
    resources_.library_bytes = kFootprint.library;
    resources_.buffers = resources_.library_memory + kFootprint.library;
    resources_.step_memory = resources_.buffers + kFootprint.buffers;

    resources_.launch_cache = launch_cache_.get();
    DIECAST_TRY(cudaGetDevice(&resources_.device));
    DIECAST_TRY(check_memory(memory, resources_.device,
                             {Code::kBadWorkspace, "the workspace's memory is not on the current device"}));
    DIECAST_TRY(cudaDeviceGetAttribute(&resources_.multiprocessors, cudaDevAttrMultiProcessorCount,
                                       resources_.device));
    int major = 0, minor = 0;
    DIECAST_TRY(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, resources_.device));
    DIECAST_TRY(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, resources_.device));
    resources_.has_fast_tf32 =
        (major == 8 && minor == 0) || major == 9 || major == 10;  // A100, H100 and B200
    if constexpr (kFootprint.library > 0) {
      DIECAST_TRY(cublasLtCreate(&resources_.library));
      library_.reset(resources_.library);
    }
    DIECAST_TRY(cudaMemsetAsync(resources_.flags, 0, sizeof(Flags), nullptr));
    return checked(cudaStreamSynchronize(nullptr));
  }

  DeviceMemory owned_;
  std::unique_ptr<LaunchCache> launch_cache_ = std::make_unique<LaunchCache>();
  std::unique_ptr<std::remove_pointer_t<cublasLtHandle_t>, Destroy> library_;
  Resources resources_;
  Status status_;
};

}  // namespace DIECAST_NAMESPACE::cuda

#endif
