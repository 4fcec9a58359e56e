// The memory and the threads that one run at a time may use.
#ifndef DIECAST_CPU_WORKSPACE_H
#define DIECAST_CPU_WORKSPACE_H

#include <cstddef>
#include <cstdint>
#include <span>

#include "../c_api.h"
#include "../mapping.h"
#include "threading/quota.h"

namespace DIECAST_NAMESPACE {

// A number of OpenMP's threads, where zero means default_threads(); or the host's own pool, as in c_api.h.
struct Threads : diecast_threads {
  constexpr Threads(int count = 0) : diecast_threads{count, nullptr, nullptr, nullptr} {}
  constexpr Threads(const diecast_threads& threads) : diecast_threads(threads) {}
};

// Each thread of the ThreadPool has a cache line through which it gets work. These follow the planned memory.
inline constexpr std::size_t kMailboxBytes = 64;

struct Footprint {
  std::size_t shared_bytes;
  std::size_t bytes_per_thread;
};

template <Footprint kFootprint>
class PlannedWorkspace {
 public:
  // Includes the padding needed to align any memory.
  static constexpr std::size_t bytes(int threads) {
    return 64 + kFootprint.shared_bytes + (kFootprint.bytes_per_thread + kMailboxBytes) * threads;
  }

  // Reserves its own memory. Pages that a run does not touch cost nothing.
  explicit PlannedWorkspace(Threads threads = {})
      : threads_(resolve_thread_count(threads)), owned_(bytes(threads_.count)), memory_(owned_.bytes()) {
    // Columns are read by stride, which would cost a TLB miss per token on small pages.
    if (memory_.size() >= (std::size_t{4} << 20)) ::madvise(memory_.data(), memory_.size(), MADV_HUGEPAGE);
  }

  // Borrows at least bytes(threads.count) of the caller's memory.
  PlannedWorkspace(std::span<std::byte> memory, Threads threads)
      : threads_(resolve_thread_count(threads)), memory_(memory) {}

  const Threads& threads() const { return threads_; }
  bool fits() const { return memory_.size() >= bytes(threads_.count); }
  std::byte* start() const { return memory_.data() + -reinterpret_cast<std::uintptr_t>(memory_.data()) % 64; }

 private:
  static Threads resolve_thread_count(Threads threads) {
    if (threads.count <= 0) threads.count = default_threads();
    return threads;
  }

  Threads threads_;
  Mapping owned_;
  std::span<std::byte> memory_;
};

}  // namespace DIECAST_NAMESPACE

#endif
