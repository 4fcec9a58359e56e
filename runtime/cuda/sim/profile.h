// The simulator's profiling interface, which `diecast bench --profile` finds in a model's library.
#pragma once

#include <cstddef>

namespace cuda_sim {

// The device that the simulator reports while it profiles: an H100 SXM.
inline constexpr int kProfiledMultiprocessors = 132;
inline constexpr std::size_t kProfiledSharedBytes = std::size_t{228} << 10;  // per SM

// A profiled launch stops after this many blocks that have work, and its counts are scaled to the grid. So
// the outputs of a profiled run are invalid.
inline constexpr unsigned kSampledBlocks = 24;

// The work of one launch. A cuBLASLt GEMM has no blocks, and only its global traffic is known.
struct LaunchCounts {
  double blocks = 0;  // those that access global memory
  unsigned threads = 0;
  int resident_blocks = 0;      // per SM
  double mma_instructions = 0;  // per warp: m16n8k16 in 16 bits, or m16n8k8 in TF32
  double global_load_bytes = 0, global_store_bytes = 0, shared_bytes = 0;
  double blocking_loads = 0;  // the maximum number of global loads that one thread waits for
};

using LaunchCallback = void (*)(const LaunchCounts& counts, void* context);

}  // namespace cuda_sim

// Turns profiling on: `callback` is called after each launch. Call it before creating a workspace.
extern "C" __attribute__((visibility("default"))) void cuda_sim_start_profiling(
    cuda_sim::LaunchCallback callback, void* context);
