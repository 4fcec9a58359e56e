// A task is the part of a step that one thread block computes at a time. Kernels are block-collective. One
// that can be fused takes kThreads threads, and ends with a barrier, so the next kernel may read its output.
#pragma once

#include "layout.h"
#include "ptx.h"

namespace DIECAST_NAMESPACE::cuda {

DIECAST_DEVICE int lane_index() { return thread_index() % kLanes; }
DIECAST_DEVICE int warp_index() { return uniform(thread_index() / kLanes); }

// Per-block scratch memory. Its tensors have a row stride of get_scratch_pitch().
struct Scratch {
  Arena arena;

  template <int Width, class T = float, class... Extent>
  constexpr auto tensor(std::size_t offset, Extent... extents) const {
    return arena.tensor<get_scratch_pitch(Width), T>(offset, extents...).template columns<0, Width>();
  }
};

struct Task {
  Range rows;
  int partition_index, partition_count;
  Scratch scratch;
  unsigned cache_offset;  // byte offset of the cached weights in shared memory
  bool first;             // true for the block's first task
  unsigned temporary_bytes;
  int warp_count, warp_rows, phase;
  std::byte* workspace;  // as in LaunchConfig, for this task's sequence
  std::size_t workspace_bytes;

  // Returns this task's subrange of `count` work items.
  constexpr Range get_partition(int count) const {
    return partition_count == 1 ? Range{0, count} : split_range(count, partition_count, partition_index);
  }

  // Returns this task for work that it does not share with others.
  constexpr Task without_partitions() const {
    Task task = *this;
    task.partition_index = 0;
    task.partition_count = 1;
    return task;
  }

  template <class T>
  DIECAST_DEVICE T* temporary() const {
    return reinterpret_cast<T*>(shared_memory());
  }

  // Returns a copy of `weights` in shared memory. The block's first task loads it.
  template <class Weights>
  DIECAST_DEVICE const Weights& cache(const Weights& weights, unsigned offset) const {
    std::byte* const copy = shared_memory() + cache_offset + offset;
    if (first) {
      for (std::size_t at = std::size_t{16} * threadIdx.x; at < sizeof(Weights);
           at += std::size_t{16} * kThreads) {
        copy_async(copy + at, reinterpret_cast<const std::byte*>(&weights) + at);
      }
      wait_for_copies();
      __syncthreads();
    }
    return *reinterpret_cast<const Weights*>(copy);
  }
};

template <class View>
using Element = std::remove_cvref_t<decltype(*get_stored_rows(std::declval<View>()).data)>;

}  // namespace DIECAST_NAMESPACE::cuda
