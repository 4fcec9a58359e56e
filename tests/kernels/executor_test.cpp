#include "runtime/cpu/threading/executor.h"

#include <gtest/gtest.h>

#include <latch>
#include <mutex>
#include <set>
#include <vector>

namespace diecast {
namespace {

using Workspace = PlannedWorkspace<Footprint{64, 128}>;

// A pool with one thread, which runs its workers in reverse order.
Threads backwards(int count) {
  const auto launch = [](void*, int workers, void (*space)(void*, int), void* job) {
    while (workers-- > 0) space(job, workers);
  };
  return diecast_threads{count, launch, nullptr, nullptr};
}

TEST(Executor, CoversEachRowAndPartitionOfEachSequenceOnce) {
  for (const int threads : {1, 2, 3, 16, 100}) {
    for (const IterationSpace space : {IterationSpace{197, 144, 36}, IterationSpace{197, 0, 156},
                                       IterationSpace{1, 1, 1}, IterationSpace{1000, 7, 1}}) {
      for (const int sequences : {1, 5, 600}) {
        const Workspace workspace(backwards(threads));
        std::vector<int> visits(std::size_t{2} * sequences * space.rows);
        const auto visit = [&](const Task& task, int i, int j) {
          EXPECT_LE(task.rows.count, space.tile ? space.tile : space.rows);
          for (int row = task.rows.first; row < task.rows.end(); ++row)
            visits[(i * sequences + j) * space.rows + row] += task.get_partition(space.max_partitions).count;
        };
        Executor::run_with_threads(workspace, [&](const Executor& executor) {
          executor.parallel_for({2, sequences}, space, visit);
        });
        EXPECT_EQ(std::ranges::count(visits, space.max_partitions), std::ssize(visits));
      }
    }
  }
}

TEST(Executor, GivesSixteenThreadsWorkOnOneImage) {
  // ViT-B/16's smallest GEMM and its attention, and ViT-Ti/16's fused feed-forward.
  for (const IterationSpace space :
       {IterationSpace{197, 144, 12}, IterationSpace{197, 0, 156}, IterationSpace{197, 144, 1}}) {
    const Workspace workspace(backwards(16));
    std::set<std::byte*> scratches;
    Executor::run_with_threads(workspace, [&](const Executor& executor) {
      executor.parallel_for(space, [&](const Task& task) { scratches.insert(task.scratch.base); });
    });
    EXPECT_EQ(scratches.size(), 16U);
  }
}

// Each step reads what other tasks wrote in the step before.
TEST(Executor, FinishesEachStepBeforeTheNextOnAnyNumberOfThreads) {
  for (const int threads : {2, 3, 64}) {
    const Workspace workspace(threads);
    std::vector<int> before(1000), after(1000);
    Executor::run_with_threads(workspace, [&](const Executor& executor) {
      for (int step = 0; step < 500; ++step) {
        executor.parallel_for({1000, 10}, [&](const Task& task) {
          for (int row = task.rows.first; row < task.rows.end(); ++row) after[row] = before[999 - row] + 1;
        });
        before.swap(after);
      }
    });
    EXPECT_EQ(std::ranges::count(before, 500), 1000);
  }
}

TEST(Executor, SharesAStepAmongOpenMpThreads) {
  const Workspace workspace(2);
  std::latch both_at_once(2);
  std::set<int> threads;
  std::mutex mutex;
  Executor::run_with_threads(workspace, [&](const Executor& executor) {
    executor.parallel_for({2, 1}, [&](const Task&) {
      both_at_once.arrive_and_wait();
      const std::scoped_lock lock(mutex);
      threads.insert(omp_get_thread_num());
    });
  });
  EXPECT_EQ(threads.size(), 2U);
}

TEST(Executor, RunsTheTasksOfThreadsThatNeverStart) {
  const Workspace workspace(4);
  int rows = 0;
  // Within a parallel region, OpenMP starts no more threads.
#pragma omp parallel num_threads(2)
#pragma omp single
  Executor::run_with_threads(workspace, [&](const Executor& executor) {
    executor.parallel_for({1000, 10}, [&](const Task& task) { rows += task.rows.count; });
  });
  EXPECT_EQ(rows, 1000);
}

TEST(Workspace, AlignsBorrowedMemoryAndRejectsTooLittle) {
  std::vector<std::byte> memory(Workspace::bytes(2) + 1);
  const Workspace workspace({memory.data() + 1, memory.size() - 1}, 2);
  EXPECT_TRUE(workspace.fits());
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(workspace.start()) % 64, 0U);
  EXPECT_FALSE(Workspace(memory, 3).fits());
}

}  // namespace
}  // namespace diecast
