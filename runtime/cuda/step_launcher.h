// Partitions a step into tasks, and enqueues its kernel. A block normally runs one task. A step that caches
// weights or spills its scratch has only as many blocks as can be resident, and each loops over tasks.
#pragma once

#include <algorithm>
#include <utility>

#include "task.h"
#include "workspace.h"

namespace DIECAST_NAMESPACE::cuda {

// How each sequence of a step is split into tasks.
struct IterationSpace {
  int rows = 1;
  int tile = 0;            // maximum rows per task; 0 means the full sequence
  int max_partitions = 1;  // the kernel's own parallelism: column panels or heads
};

template <std::size_t N>
struct Launch {
  int extents[N];
  int rows, tile, tiles, partition_count, phase;
  unsigned tasks;
  std::byte* step_memory;
};

template <class Body, std::size_t... Axis>
DIECAST_DEVICE void call_with(const Body& body, const Task& task, const int* indices,
                              std::index_sequence<Axis...>) {
  body(task, indices[Axis]...);
}

// N is the number of outer indices that `body` takes. nvcc does not accept a LaunchConfig as a template
// argument of a kernel.
template <std::size_t kTemporary, std::size_t kScratch, std::size_t kWorkspace, int kBlocks,
          int kBlockThreads, int kWarpRows, bool kIsPersistent, std::size_t N, class Body>
__global__ void __launch_bounds__(kBlockThreads, kBlocks)
    run_step(const Launch<N + 1> launch, const Body body) {
  constexpr LaunchConfig kConfig{kTemporary, kScratch};
  wait_for_previous_grid();
  std::byte* const scratch = kConfig.spills() ? launch.step_memory + blockIdx.x * kScratch : shared_memory();
  for (unsigned index = blockIdx.x; index < launch.tasks; index += gridDim.x) {
    // Delinearizes the task index into (outer indices..., row tile, partition).
    unsigned remainder = index;
    const auto pop_index = [&](unsigned base) {
      const unsigned value = remainder % base;
      remainder /= base;
      return static_cast<int>(value);
    };
    const int partition = pop_index(launch.partition_count);
    const int first = pop_index(launch.tiles) * launch.tile;
    std::byte* const workspace = launch.step_memory + remainder * kWorkspace;
    int indices[N + 1] = {};
    DIECAST_UNROLL
    for (int axis = static_cast<int>(N) - 1; axis >= 0; --axis)
      indices[axis] = pop_index(launch.extents[axis]);
    const Task task{{first, min(launch.tile, launch.rows - first)},
                    partition,
                    launch.partition_count,
                    {{scratch}},
                    static_cast<unsigned>(kConfig.required()),
                    index == blockIdx.x,
                    kTemporary,
                    kBlockThreads / kLanes,
                    kWarpRows,
                    launch.phase,
                    workspace,
                    kWorkspace};
    call_with(body, task, indices, std::make_index_sequence<N>());
    if constexpr (!kIsPersistent) return;
  }
}

// Launches on the workspace's device. Errors are sticky: later calls do nothing, and status() returns the
// first.
class StepLauncher {
 public:
  template <Footprint kFootprint>
  StepLauncher(const PlannedWorkspace<kFootprint>& workspace, cudaStream_t stream)
      : resources_(workspace.resources()),
        device_guard_(resources_.device),
        stream_(stream),
        status_(workspace.status().ok() ? device_guard_.status() : workspace.status()) {}

  Arena arena() const { return {resources_.buffers}; }
  Status status() const { return status_; }

  // Calls body(task, i, j, ...) for each task of each sequence, where i, j, ... range over `extents`.
  template <LaunchConfig kConfig = LaunchConfig{}, std::size_t N, class Body>
  void parallel_for(const int (&extents)[N], IterationSpace space, Body body) {
    Launch<N + 1> launch{};
    std::copy_n(extents, N, launch.extents);
    if (status_.ok()) status_ = enqueue<kConfig, N>(launch, space, body);
  }

  // Overload for a step with a single sequence.
  template <LaunchConfig kConfig = LaunchConfig{}, class Body>
  void parallel_for(IterationSpace space, Body body) {
    if (status_.ok()) status_ = enqueue<kConfig, 0>({}, space, body);
  }

 protected:
  Resources resources_;
  DeviceGuard device_guard_;
  cudaStream_t stream_;
  Status status_;

 private:
  template <LaunchConfig kConfig, class Kernel>
  Status query_properties(Kernel* kernel, KernelProperties& properties) const {
    auto& cache = resources_.launch_cache->kernels;
    if (const KernelProperties* const cached = cache.find(reinterpret_cast<const void*>(kernel))) {
      properties = *cached;
      return {};
    }
    constexpr int kShared = static_cast<int>(kConfig.shared_bytes());
    int resident_blocks = 0;
    cudaFuncAttributes attributes{};
    DIECAST_TRY(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kShared));
    DIECAST_TRY(
        cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident_blocks, kernel, kConfig.threads, kShared));
    DIECAST_TRY(cudaFuncGetAttributes(&attributes, kernel));
    // Code for an earlier architecture has no wait, even if the driver compiles it for a later GPU.
    properties = {std::max(resident_blocks, 1), attributes.ptxVersion >= 90};
    cache.add(reinterpret_cast<const void*>(kernel), properties);
    return {};
  }

  template <LaunchConfig kConfig, std::size_t N, class Body>
  Status enqueue(Launch<N + 1> launch, IterationSpace space, Body body) const {
    constexpr std::size_t kTemporary = kConfig.temporary, kScratch = kConfig.scratch,
                          kWorkspace = kConfig.workspace;
    constexpr int kBlocks = kConfig.blocks, kBlockThreads = kConfig.threads, kWarpRows = kConfig.warp_rows;
    constexpr bool kIsPersistent = kConfig.is_persistent();
    static_assert(kWorkspace == 0 || !kConfig.spills());
    const auto kernel =
        run_step<kTemporary, kScratch, kWorkspace, kBlocks, kBlockThreads, kWarpRows, kIsPersistent, N, Body>;
    KernelProperties properties{};
    DIECAST_TRY(query_properties<kConfig>(kernel, properties));
    std::int64_t blocks = std::int64_t{properties.resident_blocks} * resources_.multiprocessors;
    if (kConfig.spills()) blocks = std::min<std::int64_t>(blocks, kSpillingBlocks);

    launch.rows = space.rows;
    launch.tile = space.tile ? space.tile : space.rows;
    launch.tiles = ceil_div(space.rows, launch.tile);
    std::int64_t tasks = launch.tiles;
    for (std::size_t axis = 0; axis != N; ++axis) tasks *= launch.extents[axis];
    // Partitions until each resident block has several tasks, which reduces the tail effect. The partitions
    // of narrow blocks are whole GEMM tiles or query blocks, which are worth a block each.
    constexpr int kWaves = kBlockThreads < kThreads ? 64 : 8;
    launch.partition_count =
        static_cast<int>(std::min<std::int64_t>(space.max_partitions, (kWaves * blocks + tasks - 1) / tasks));
    tasks *= launch.partition_count;
    if (tasks > INT32_MAX) return {Code::kBadArgument, "a step's task count exceeds INT32_MAX"};
    launch.tasks = static_cast<unsigned>(tasks);
    launch.step_memory = resources_.step_memory;

    cudaLaunchAttribute dependent_launch{};
    dependent_launch.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    dependent_launch.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(static_cast<unsigned>(kIsPersistent ? std::min(tasks, blocks) : tasks));
    config.blockDim = dim3(kBlockThreads);
    config.dynamicSmemBytes = kConfig.shared_bytes();
    config.stream = stream_;
    config.attrs = &dependent_launch;
    config.numAttrs = properties.waits_for_previous_grid ? 1 : 0;
    for (launch.phase = 0; launch.phase < kConfig.phases; ++launch.phase) {
      DIECAST_TRY(cudaLaunchKernelEx(&config, kernel, launch, body));
    }
    return {};
  }
};

}  // namespace DIECAST_NAMESPACE::cuda
