// Built under ThreadSanitizer. It cannot see into OpenMP's library, so these threads are the test's own.
#include "runtime/cpu/threading/thread_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <map>
#include <thread>
#include <vector>

namespace diecast {
namespace {

constexpr int kThreads = 3;
constexpr int kSteps = 300;

// Each worker reads what another wrote in the step before. Only the pool orders those accesses.
struct Job {
  std::array<int, kThreads> before{};
  std::array<int, kThreads> after{};
  std::array<std::thread::id, kThreads> threads;
  bool waits_for_all = false;
  std::atomic<int> started = 0;  // always relaxed, or it would order the accesses too
};

void work(void* opaque, int worker) {
  Job& job = *static_cast<Job*>(opaque);
  job.started.fetch_add(1, std::memory_order_relaxed);
  while (job.waits_for_all && job.started.load(std::memory_order_relaxed) < kThreads)
    std::this_thread::yield();
  job.after[worker] = job.before[(worker + 1) % kThreads] + 1;
  job.threads[worker] = std::this_thread::get_id();
}

// Returns how often the main thread ran a worker's task.
int run_steps(bool waits_for_all) {
  alignas(kMailboxBytes) std::byte mailboxes[kThreads * kMailboxBytes];
  ThreadPool pool(kThreads, mailboxes);
  std::vector<std::jthread> threads;
  for (int worker = 1; worker < kThreads; ++worker) threads.emplace_back(&ThreadPool::serve, &pool, worker);

  Job job;
  job.waits_for_all = waits_for_all;
  int on_main_thread = 0;
  for (int step = 0; step < kSteps; ++step) {
    job.started.store(0, std::memory_order_relaxed);
    pool.launch(kThreads, work, &job);
    EXPECT_EQ(job.started.load(std::memory_order_relaxed), kThreads);
    on_main_thread += static_cast<int>(std::ranges::count(job.threads, std::this_thread::get_id()));
    job.before = job.after;
  }
  pool.stop();
  EXPECT_EQ(std::ranges::count(job.after, kSteps), kThreads);
  return on_main_thread;
}

// While the main thread waits for the other workers to start, it cannot steal their tasks.
TEST(ThreadPool, OrdersTheAccessesOfWorkersOnTheirOwnThreads) { EXPECT_EQ(run_steps(true), kSteps); }

TEST(ThreadPool, RunsEachWorkerOnceWhenThreadsRaceForIt) { run_steps(false); }

// Whether the system has put the thread to sleep. One that spins or yields is listed as running.
bool is_asleep(pid_t thread) {
  std::string stat;
  std::getline(std::ifstream("/proc/self/task/" + std::to_string(thread) + "/stat"), stat);
  return stat.substr(stat.rfind(')'), 3) == ") S";
}

bool prepare_to_sleep(const std::atomic<pid_t>& thread) {
  for (int look = 0; look < 10'000; ++look) {
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
    if (thread != 0 && is_asleep(thread)) return true;
  }
  return false;
}

// The main thread returns from its task only once the worker has started, so a lost wakeup would hang.
TEST(ThreadPool, SleepsThroughLongWaitsAndWakes) {
  alignas(kMailboxBytes) std::byte mailboxes[2 * kMailboxBytes];
  ThreadPool pool(2, mailboxes);
  struct Threads {
    std::atomic<pid_t> main = ::gettid(), helper = 0;
    std::atomic<bool> has_started = false;
  } threads;
  const std::jthread helper([&] {
    threads.helper = ::gettid();
    pool.serve(1);
  });
  const auto outwait = [](void* job, int worker) {
    auto& both = *static_cast<Threads*>(job);
    if (worker == 1) {
      both.has_started = true;
      EXPECT_TRUE(prepare_to_sleep(both.main));
    }
    while (!both.has_started) std::this_thread::yield();
  };
  EXPECT_TRUE(prepare_to_sleep(threads.helper));
  pool.launch(2, outwait, &threads);
  EXPECT_TRUE(prepare_to_sleep(threads.helper));
  pool.stop();
}

double quota_with(const std::map<std::string, std::string>& files) {
  const std::filesystem::path root = testing::TempDir() + "cgroups" + std::to_string(::getpid());
  for (const auto& [path, text] : files) {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text << '\n';
  }
  const double quota = get_cpu_quota(root.c_str());
  std::filesystem::remove_all(root);
  return quota;
}

constexpr const char* kVersion2Mount =
    "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate";

TEST(Quota, IsTheMinimumOfACgroupAndItsAncestors) {
  EXPECT_EQ(quota_with({{"proc/self/mountinfo", kVersion2Mount},
                        {"proc/self/cgroup", "0::/"},
                        {"sys/fs/cgroup/cpu.max", "200000 100000"}}),
            2);
  EXPECT_EQ(quota_with({{"proc/self/mountinfo", kVersion2Mount},
                        {"proc/self/cgroup", "0::/pod/box/task"},
                        {"sys/fs/cgroup/pod/cpu.max", "75000 50000"},
                        {"sys/fs/cgroup/pod/box/cpu.max", "800000 100000"},
                        {"sys/fs/cgroup/pod/box/task/cpu.max", "max 100000"}}),
            1.5);
}

TEST(Quota, FollowsTheMountPointAndItsRoot) {
  // A version 1 container mounts its own cgroup, which /proc/self/cgroup names by the host's path.
  EXPECT_EQ(
      quota_with({{"proc/self/mountinfo",
                   "40 30 0:31 /docker/abc /cg/cpuset ro - cgroup cgroup rw,cpuset\n"
                   "41 30 0:32 /docker/ab /cg/other ro - cgroup cgroup rw,cpuacct,cpu\n"
                   "42 30 0:32 /docker/abc /cg/cpu\\040time ro master:9 - cgroup cgroup rw,cpuacct,cpu"},
                  {"proc/self/cgroup", "5:cpuset:/docker/abc\n4:cpuacct,cpu:/docker/abc/job\n0::/"},
                  {"cg/cpu time/job/cpu.cfs_quota_us", "300000"},
                  {"cg/cpu time/job/cpu.cfs_period_us", "100000"},
                  {"cg/cpuset/cpu.cfs_quota_us", "100000"},
                  {"cg/cpuset/cpu.cfs_period_us", "100000"},
                  {"cg/other/cpu.cfs_quota_us", "100000"},
                  {"cg/other/cpu.cfs_period_us", "100000"}}),
      3);
}

TEST(Quota, IsInfiniteWithoutALimit) {
  EXPECT_EQ(quota_with({}), INFINITY);
  EXPECT_EQ(
      quota_with({{"proc/self/mountinfo", std::string(kVersion2Mount) +
                                              "\n41 30 0:32 / /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu"},
                  {"proc/self/cgroup", "1:cpu:/\n0::/"},
                  {"sys/fs/cgroup/cpu.max", "max 100000"},
                  {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1"},
                  {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"}}),
      INFINITY);
}

}  // namespace
}  // namespace diecast
