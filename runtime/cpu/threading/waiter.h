// A wait with low latency if it is short, and no CPU use if it is long.
#pragma once

#include <hwy/cache_control.h>
#include <linux/futex.h>
#include <omp.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>

#include "../../namespace.h"

namespace DIECAST_NAMESPACE {

class Waiter {
 public:
  // Spins, then yields because the awaited thread may need this core, and then sleeps on a futex.
  void wait_until(auto done) {
    constexpr int kSpins = 2000;
    constexpr double kYieldSeconds = 1e-3;
    for (int spin = 0; spin < kSpins; ++spin) {
      if (done()) return;
      hwy::Pause();
    }
    const double deadline = omp_get_wtime() + kYieldSeconds;
    while (omp_get_wtime() < deadline) {
      if (done()) return;
      ::sched_yield();
    }
    ++sleeper_count_;
    for (int seen = wake_count_; !done(); seen = wake_count_) futex(FUTEX_WAIT_PRIVATE, seen);
    --sleeper_count_;
  }

  // Must follow each change that a thread may be waiting for.
  void wake() {
    // As a write, this is ordered with a sleeper's: either it sees the sleeper, or the sleeper sees the
    // change.
    if (sleeper_count_.fetch_add(0) == 0) return;
    ++wake_count_;
    futex(FUTEX_WAKE_PRIVATE, INT_MAX);
  }

 private:
  // std::atomic::wait() would need a newer libstdc++ than the one that many hosts have already loaded.
  void futex(int operation, int value) { ::syscall(SYS_futex, &wake_count_, operation, value, nullptr); }

  alignas(64) std::atomic<int> sleeper_count_ = 0;
  std::atomic<int> wake_count_ = 0;
};

}  // namespace DIECAST_NAMESPACE
