// Simulates two GPUs on a single host thread, with one fiber per CUDA thread and one block at a time.
//
// It is built to expose bugs. Uninitialized memory holds NaN, asynchronous copies complete as late as
// possible, and each warp runs as far ahead as barriers allow, in either order. Every access is checked for
// bounds and alignment.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

#include "profile.h"

namespace cuda_sim {

enum class Order : std::uint8_t { kAlternating, kForward, kBackward };

struct Device {
  int multiprocessors = 3;
  int architecture = 90;              // of the device, and of the code that was compiled for it
  int shared_bytes = 163 << 10;       // the A100's limit
  Order order = Order::kAlternating;  // scheduling order of warps and lanes
  bool cublaslt_unsupported = false;  // if set, cuBLASLt finds no algorithm for any GEMM
};

struct Counters {
  std::uint64_t launches = 0;
  std::uint64_t queries = 0;  // attribute, occupancy and cuBLASLt heuristic calls
  std::uint64_t allocations = 0, graph_launches = 0, synchronizations = 0;
  std::uint64_t ldmatrix = 0;
  std::uint64_t ldmatrix_conflicts = 0;  // extra shared-memory transactions due to bank conflicts
};

inline Device device;  // properties of both devices
inline Counters counters;
inline LaunchCounts launch_counts;  // of the running launch
inline constexpr int kDevices = 2;
inline int current_device = 0;

inline bool is_profiling = false;
// Counts the launch, and passes launch_counts to the profiler if there is one.
void finish_launch();

// Runs `thread` for every thread of a grid. The threads of a dependent launch must call
// wait_for_previous_grid() before they access global memory or exit.
cudaError_t run_grid(unsigned blocks, unsigned threads, std::size_t shared_bytes, bool is_dependent,
                     const std::function<void()>& thread);

// Aborts the launch with `error`. Must be called from one of its threads.
[[noreturn]] void abort_launch(cudaError_t error);

struct Extent {
  std::uintptr_t start = 0;
  std::size_t size = 0;

  bool holds(const void* address, std::size_t bytes) const {
    const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(address) - start;
    return offset < size && bytes <= size - offset;
  }
};

inline std::byte* shared_start;
inline Extent shared_extent;  // of the running block
bool is_allocated(const void* address, std::size_t bytes, int on_device = current_device);

// Warp-collective instructions, which all 32 lanes must execute together.
enum class Instruction : std::uint8_t {
  kExit,
  kBarrier,
  kConverge,
  kShuffleXor,
  kMmaF16,
  kMmaBf16,
  kMmaTf32,
  kMovmatrix,
  kLdmatrix,
  kLdmatrixTransposed,
};

// One lane's operands and results for an instruction.
struct Registers {
  std::uint32_t a[4], b[2];
  float c[4];
  const void* address;
  std::uint32_t result[4];
  bool has_waited;  // for the previous grid
};

inline Registers* registers;  // of the running thread

enum Space : std::uint8_t { kShared = 1, kGlobal = 2, kAny = 3 };
enum class Access : std::uint8_t { kLoad, kAsyncLoad, kStore };

void count_global_access(const void* address, std::size_t bytes, Access access);

// Checks and counts an access of the running thread.
inline void check_access(const void* address, std::size_t bytes, Access access, Space space = kAny) {
  if ((reinterpret_cast<std::uintptr_t>(address) & (bytes - 1)) != 0)
    abort_launch(cudaErrorMisalignedAddress);
  if ((space & kShared) != 0 && shared_extent.holds(address, bytes)) {
    launch_counts.shared_bytes += static_cast<double>(bytes);
    return;
  }
  if ((space & kGlobal) == 0 || !registers->has_waited || !is_allocated(address, bytes))
    abort_launch(cudaErrorIllegalAddress);
  if (is_profiling) count_global_access(address, bytes, access);
}

// Blocks until all lanes of the warp have reached `instruction` and it has been executed.
void sync_warp(Instruction instruction);
void execute(Instruction instruction, Registers* lanes);

void copy_async(void* to, const void* from);
void commit_copies();
void wait_for_copy_groups(std::size_t pending_count);

// Conversions between floats and the bits of the 16-bit types.
inline float from_f16(std::uint16_t bits) { return static_cast<float>(__builtin_bit_cast(_Float16, bits)); }
inline float from_bf16(std::uint16_t bits) { return __uint_as_float(std::uint32_t{bits} << 16); }
inline std::uint16_t to_f16(float x) { return __builtin_bit_cast(std::uint16_t, static_cast<_Float16>(x)); }
inline std::uint16_t to_bf16(float x) {
  const std::uint32_t bits = __float_as_uint(x);
  return std::isnan(x) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

}  // namespace cuda_sim
