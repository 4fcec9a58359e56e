// Partitions each step of a model into tasks, and runs them on threads. No result depends on the
// partitioning, so outputs have the same bits for any thread count.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <tuple>

#include "../../tensor.h"
#include "thread_pool.h"

namespace DIECAST_NAMESPACE {

// How each sequence of a step may be partitioned.
struct IterationSpace {
  int rows = 1;
  int tile = 0;  // the maximum rows of a task; zero means the full sequence
  int max_partitions =
      1;  // the work items into which a kernel can split itself, such as column panels or heads
};

// One partition of a step, which one thread computes.
struct Task {
  Range rows;
  int partition_index = 0, partition_count = 1;
  Arena scratch{};  // thread-local memory, which starts with the kernels' temporaries

  // This task's range among a kernel's work items.
  Range get_partition(int max_partitions) const {
    return split_range(max_partitions, partition_count, partition_index);
  }

  // The task for a nested kernel call: it is not partitioned, and its temporaries start after the first
  // `bytes`.
  Task after(std::size_t bytes) const { return {rows, 0, 1, {scratch.base + bytes}}; }

  // Within one kernel, each of these bytes must be written and read as the same type.
  template <class T>
  T* temporary() const {
    return reinterpret_cast<T*>(scratch.base);
  }
};

// The row tiles of a sequence, and the tasks that split each tile's work items.
struct Partitioning {
  int tiles, partition_count;
};

// Minimizes the estimated time. Each extra row tile reads the weights again, and each extra column partition
// packs its rows again.
inline Partitioning choose_partitioning(std::int64_t sequences, IterationSpace space, int threads) {
  constexpr double kStreamingInRows = 4, kPreparingPartitions = 0.5;
  const int min_tiles = space.tile ? ceil_div(space.rows, space.tile) : 1;
  const int max_tiles = space.tile ? std::min(space.rows, min_tiles + threads - 1) : 1;
  Partitioning best{min_tiles, 1};
  double min_time = 1e300;
  for (int tiles = min_tiles; tiles <= max_tiles; ++tiles) {
    for (int partition_count = 1; partition_count <= std::min(space.max_partitions, threads);
         ++partition_count) {
      const std::int64_t rounds = (sequences * tiles * partition_count + threads - 1) / threads;
      const double time = static_cast<double>(rounds) * (ceil_div(space.rows, tiles) + kStreamingInRows) *
                          (ceil_div(space.max_partitions, partition_count) + kPreparingPartitions);
      if (time < min_time) {
        min_time = time;
        best = {tiles, partition_count};
      }
      if (sequences * tiles * partition_count >= 2 * std::int64_t{threads}) break;
    }
  }
  return best;
}

// The threads and the memory of one run.
class Executor {
 public:
  // Calls run(executor) on this thread, with the workspace's threads available to it.
  template <Footprint kFootprint>
  static void run_with_threads(const PlannedWorkspace<kFootprint>& workspace, auto run) {
    const Executor executor(workspace.threads(), kFootprint, workspace.start());
    if (executor.threads_.launch || executor.threads_.count == 1) return run(executor);
    executor.pool_.run([&] { run(executor); });
  }

  Arena arena() const { return {memory_}; }

  // Calls body(task, i, j, ...) for the tasks of each sequence, where i, j, ... range over `extents`.
  template <std::size_t N, class Body>
  void parallel_for(const int (&extents)[N], IterationSpace space, Body body) const {
    std::int64_t sequences = 1;
    for (const int extent : extents) sequences *= extent;
    auto unravel = [&](const Task& task, std::int64_t sequence) {
      std::array<int, N> indices{};
      for (int axis = static_cast<int>(N) - 1; axis >= 0; --axis) {
        indices[axis] = static_cast<int>(sequence % extents[axis]);
        sequence /= extents[axis];
      }
      std::apply([&](auto... index) { body(task, index...); }, indices);
    };
    run(sequences, space, &unravel, [](void* call, const Task& task, std::int64_t sequence) {
      (*static_cast<decltype(unravel)*>(call))(task, sequence);
    });
    if (threads_.after_step) threads_.after_step(threads_.pool);
  }

  // The same for a step with a single sequence.
  template <class Body>
  void parallel_for(IterationSpace space, Body body) const {
    parallel_for({1}, space, [&](const Task& task, int) { body(task); });
  }

 private:
  using Call = void (*)(void* body, const Task& task, std::int64_t sequence);

  Executor(Threads threads, Footprint footprint, std::byte* memory)
      : threads_(threads),
        footprint_(footprint),
        memory_(memory),
        pool_(threads.count, get_scratch(threads.count)) {}

  std::byte* get_scratch(int worker) const {
    return memory_ + footprint_.shared_bytes + footprint_.bytes_per_thread * worker;
  }

  void run(std::int64_t sequences, IterationSpace space, void* body, Call call) const {
    const Partitioning partitioning = choose_partitioning(sequences, space, threads_.count);
    const std::int64_t tasks = sequences * partitioning.tiles * partitioning.partition_count;
    const int workers = static_cast<int>(std::min<std::int64_t>(tasks, threads_.count));
    // Guided scheduling: workers claim batches of consecutive tasks, which shrink toward the end. A worker's
    // first batch is fixed, so that its rows stay in one core's cache from step to step.
    const auto run_length = [&](std::int64_t left) {
      return std::max<std::int64_t>(1, left / (2 * workers));
    };
    alignas(64) std::atomic<std::int64_t> unclaimed = workers * run_length(tasks);
    auto serve = [&](int worker) {
      const Arena scratch{get_scratch(worker)};
      std::int64_t length = run_length(tasks);
      std::int64_t first = worker * length;
      while (first < tasks) {
        for (std::int64_t task = first; task < std::min(first + length, tasks); ++task) {
          const std::int64_t tile = task / partitioning.partition_count;
          const Range rows =
              split_range(space.rows, partitioning.tiles, static_cast<int>(tile % partitioning.tiles));
          call(body,
               {rows, static_cast<int>(task % partitioning.partition_count), partitioning.partition_count,
                scratch},
               tile / partitioning.tiles);
        }
        length = run_length(tasks - unclaimed.load(std::memory_order_relaxed));
        first = unclaimed.fetch_add(length);
      }
    };
    if (workers == 1) return serve(0);
    const auto serve_job = [](void* job, int worker) { (*static_cast<decltype(serve)*>(job))(worker); };
    if (threads_.launch) return threads_.launch(threads_.pool, workers, serve_job, &serve);
    pool_.launch(workers, serve_job, &serve);
  }

  Threads threads_;
  Footprint footprint_;
  std::byte* memory_;
  mutable ThreadPool pool_;
};

}  // namespace DIECAST_NAMESPACE
