// OpenMP's threads, held for an entire run. A step ends when its work is done, and not at a barrier, so on a
// busy machine no step waits for a descheduled thread.
#pragma once

#include <omp.h>

#include <atomic>
#include <memory>

#include "../workspace.h"
#include "waiter.h"

namespace DIECAST_NAMESPACE {

// Worker 0 is the main thread, which launches jobs. Each other worker has a thread that polls a mailbox.
class ThreadPool {
 public:
  // Takes kMailboxBytes of aligned memory for each thread.
  ThreadPool(int threads, std::byte* memory)
      : threads_(threads), mailboxes_(reinterpret_cast<Mailbox*>(memory)) {
    std::uninitialized_value_construct_n(mailboxes_, threads);
  }

  // Calls body() on this thread, while OpenMP's other threads serve the jobs that it launches.
  void run(auto body) {
#pragma omp parallel num_threads(threads_)
    if (const int thread = omp_get_thread_num(); thread == 0) {
      body();
      stop();
    } else {
      serve(thread);
    }
  }

  // Calls work(job, worker) once for each worker, and returns when all have finished. A worker runs on its
  // own thread, whose cache has its rows; if that thread has not started it in time, the main thread runs it.
  void launch(int workers, void (*work)(void* job, int worker), void* job) {
    work_ = work;
    job_ = job;
    unfinished_.store(workers - 1, std::memory_order_relaxed);
    // Publishes the job, and all that the main thread has written or seen.
    for (int worker = 1; worker < workers; ++worker)
      mailboxes_[worker].has_work.store(true, std::memory_order_release);
    waiter_.wake();
    work(job, 0);
    for (int worker = 1; worker < workers; ++worker) try_work(worker);
    waiter_.wait_until([&] { return unfinished_.load(std::memory_order_acquire) == 0; });
  }

  // Does one worker's part of each job, until stop().
  void serve(int worker) {
    while (!is_stopped()) {
      waiter_.wait_until(
          [&] { return mailboxes_[worker].has_work.load(std::memory_order_relaxed) || is_stopped(); });
      try_work(worker);
    }
  }

  void stop() {
    stopped_.store(true, std::memory_order_relaxed);
    waiter_.wake();
  }

 private:
  struct alignas(kMailboxBytes) Mailbox {
    std::atomic<bool> has_work;
  };

  bool is_stopped() const { return stopped_.load(std::memory_order_relaxed); }

  // Does the work in a worker's mailbox, if there is any and no other thread takes it first.
  void try_work(int worker) {
    std::atomic<bool>& has_work = mailboxes_[worker].has_work;
    // A load first avoids a write to the cache line.
    if (!has_work.load(std::memory_order_relaxed)) return;
    if (!has_work.exchange(false, std::memory_order_acquire)) return;
    work_(job_, worker);
    const bool was_last = unfinished_.fetch_sub(1, std::memory_order_acq_rel) == 1;  // publishes the results
    if (was_last) waiter_.wake();
  }

  int threads_;
  Mailbox* mailboxes_;
  std::atomic<bool> stopped_ = false;
  alignas(64) std::atomic<int> unfinished_ = 0;
  void (*work_)(void* job, int worker) = nullptr;
  void* job_ = nullptr;
  Waiter waiter_;
};

}  // namespace DIECAST_NAMESPACE
