// The fiber scheduler. Each lane of a warp yields to the next, and the last yields to the scheduler, which
// executes the warp-collective instruction that they all wait at.
#include <algorithm>
#include <boost/context/detail/fcontext.hpp>
#include <cstring>
#include <memory>
#include <numeric>
#include <span>
#include <vector>

#include "simulator.h"

namespace cuda_sim {
namespace {

// boost::context::fiber is slower, and unwinds an abandoned stack, which abort_launch() must not do.
namespace context = boost::context::detail;

constexpr unsigned kLanes = 32, kMaxThreads = 1024;
// Not a power of two, or the tops of all stacks would share a cache set.
constexpr std::size_t kStackBytes = (std::size_t{256} << 10) + 832;

struct Copy {
  void* to;
  const void* from;
  std::size_t group;
};

struct Thread {
  context::fcontext_t context = nullptr;
  Instruction waits_at = Instruction::kExit;
  std::vector<Copy> copies;
  std::size_t committed_groups = 0;
  std::vector<Extent> loads;  // since the warp's last collective instruction
  unsigned blocking_loads = 0;
};

Thread threads[kMaxThreads];
Registers lanes[kMaxThreads];
context::fcontext_t scheduler;
const std::function<void()>* kernel;
bool backward;
cudaError_t failure;

void arrive(context::transfer_t from) { *static_cast<context::fcontext_t*>(from.data) = from.fctx; }

// Switches to `thread`, saving the caller's context in `self`.
void resume(unsigned thread, context::fcontext_t& self) {
  threadIdx.x = thread;
  registers = &lanes[thread];
  arrive(context::jump_fcontext(threads[thread].context, static_cast<void*>(&self)));
}

void resume_scheduler() {
  arrive(context::jump_fcontext(scheduler, static_cast<void*>(&threads[threadIdx.x].context)));
}

void start(context::transfer_t from) {
  arrive(from);
  (*kernel)();
  // A grid that finishes before its predecessor would let its successor race with that one.
  if (!registers->has_waited) abort_launch(cudaErrorLaunchFailure);
  sync_warp(Instruction::kExit);
}

// The lanes' nth loads form one instruction, which fetches an address once however many lanes ask for it.
void count_warp_loads(std::span<Thread> warp) {
  for (std::size_t n = 0;; ++n) {
    std::uintptr_t addresses[kLanes], *end = addresses;
    for (const Thread& thread : warp) {
      if (n >= thread.loads.size() || std::find(addresses, end, thread.loads[n].start) != end) continue;
      *end++ = thread.loads[n].start;
      launch_counts.global_load_bytes += static_cast<double>(thread.loads[n].size);
    }
    if (end == addresses) break;
  }
  for (Thread& thread : warp) thread.loads.clear();
}

// Runs a warp until its next barrier or its exit, and returns which of the two it reached.
Instruction run_warp(unsigned first) {
  while (true) {
    resume(backward ? first + kLanes - 1 : first, scheduler);
    const Instruction instruction = threads[first].waits_at;
    for (unsigned lane = 1; lane < kLanes && failure == cudaSuccess; ++lane) {
      if (threads[first + lane].waits_at != instruction) failure = cudaErrorLaunchFailure;
    }
    if (failure != cudaSuccess) return Instruction::kExit;
    if (is_profiling) count_warp_loads({&threads[first], kLanes});
    if (instruction == Instruction::kExit || instruction == Instruction::kBarrier) return instruction;
    execute(instruction, &lanes[first]);
  }
}

void run_block(unsigned count, bool is_dependent) {
  static const auto stacks = std::make_unique_for_overwrite<std::byte[]>(kStackBytes * kMaxThreads);
  for (unsigned thread = 0; thread < count; ++thread) {
    threads[thread].context = context::make_fcontext(&stacks[(thread + 1) * kStackBytes], kStackBytes, start);
    threads[thread].copies.clear();
    lanes[thread].has_waited = !is_dependent;
    threads[thread].blocking_loads = 0;
  }
  for (unsigned waiting = count; waiting == count;) {
    waiting = 0;
    for (unsigned first = 0; first < count && failure == cudaSuccess; first += kLanes) {
      if (run_warp(backward ? count - kLanes - first : first) == Instruction::kBarrier) waiting += kLanes;
    }
    if (waiting != 0 && waiting != count && failure == cudaSuccess) failure = cudaErrorLaunchFailure;
  }
  for (unsigned thread = 0; thread < count; ++thread)
    launch_counts.blocking_loads =
        std::max<double>(launch_counts.blocking_loads, threads[thread].blocking_loads);
}

// A stride that is coprime to `blocks` visits each block once. One near the golden section spreads a prefix
// of that order over all kinds of tiles.
std::uint64_t get_sampling_stride(unsigned blocks) {
  auto stride = static_cast<std::uint64_t>(blocks * 0.618);
  while (std::gcd(stride, blocks) != 1) ++stride;
  return stride;
}

}  // namespace

void sync_warp(Instruction instruction) {
  const unsigned self = threadIdx.x;
  threads[self].waits_at = instruction;
  if (self % kLanes == (backward ? 0 : kLanes - 1)) return resume_scheduler();
  resume(backward ? self - 1 : self + 1, threads[self].context);
}

void abort_launch(cudaError_t error) {
  failure = error;
  resume_scheduler();
  __builtin_unreachable();
}

void count_global_access(const void* address, std::size_t bytes, Access access) {
  Thread& thread = threads[threadIdx.x];
  if (access == Access::kStore) {
    launch_counts.global_store_bytes += static_cast<double>(bytes);
  } else {
    thread.loads.push_back({reinterpret_cast<std::uintptr_t>(address), bytes});
  }
  if (access == Access::kLoad) ++thread.blocking_loads;
}

// The destination holds NaN until the thread waits for the copy's group.
void copy_async(void* to, const void* from) {
  check_access(to, 16, Access::kStore, kShared);
  check_access(from, 16, Access::kAsyncLoad, kGlobal);
  std::memset(to, 0xff, 16);
  Thread& thread = threads[threadIdx.x];
  thread.copies.push_back({to, from, thread.committed_groups});
}

void commit_copies() { ++threads[threadIdx.x].committed_groups; }

void wait_for_copy_groups(std::size_t pending_count) {
  Thread& thread = threads[threadIdx.x];
  const auto pending = std::ranges::find_if(
      thread.copies, [&](const Copy& copy) { return copy.group + pending_count >= thread.committed_groups; });
  for (auto copy = thread.copies.begin(); copy != pending; ++copy) std::memcpy(copy->to, copy->from, 16);
  if (pending != thread.copies.begin()) ++thread.blocking_loads;
  thread.copies.erase(thread.copies.begin(), pending);
}

cudaError_t run_grid(unsigned blocks, unsigned count, std::size_t shared_bytes, bool is_dependent,
                     const std::function<void()>& thread) {
  struct alignas(128) AlignedBlock {
    std::byte bytes[128];
  };
  std::vector<AlignedBlock> shared(shared_bytes / sizeof(AlignedBlock) + 1);
  shared_start = shared.front().bytes;
  shared_extent = {reinterpret_cast<std::uintptr_t>(shared_start), shared_bytes};
  kernel = &thread;
  failure = cudaSuccess;
  gridDim.x = blocks;
  launch_counts = {.threads = count, .resident_blocks = count_resident_blocks(count, shared_bytes)};
  const std::uint64_t stride = is_profiling ? get_sampling_stride(blocks) : 1;
  unsigned executed = 0;
  for (; executed < blocks && launch_counts.blocks < kSampledBlocks && failure == cudaSuccess; ++executed) {
    blockIdx.x = static_cast<unsigned>(executed * stride % blocks);
    backward = device.order == Order::kAlternating ? (blockIdx.x + counters.launches) % 2 != 0
                                                   : device.order == Order::kBackward;
    std::memset(shared.data(), 0xff, shared_bytes);
    const double traffic = launch_counts.global_load_bytes + launch_counts.global_store_bytes;
    run_block(count, is_dependent);
    // Traffic is counted only while profiling, so otherwise every block runs.
    if (launch_counts.global_load_bytes + launch_counts.global_store_bytes > traffic) ++launch_counts.blocks;
  }
  for (double* const total :
       {&launch_counts.blocks, &launch_counts.mma_instructions, &launch_counts.global_load_bytes,
        &launch_counts.global_store_bytes, &launch_counts.shared_bytes})
    *total = std::round(*total * blocks / executed);
  finish_launch();
  return failure;
}

}  // namespace cuda_sim
