#include "runtime/cuda/elementwise.h"
#include "runtime/cuda/gemm/linear.h"
#include "runtime/cuda/graph.h"
#include "support.h"

namespace diecast::cuda {
namespace {

using Launches = Simulated;

TEST_F(Launches, CoverEveryRowOfEverySequenceOnce) {
  const auto counts = tensor<1>(random<1>(2 * 3 * 70, 0).data, 2, 3, 70);
  const Rows<1> one{random<1>(1, 0, 1).data, 1, 0};
  launcher_.parallel_for({2, 3}, {70, 32}, [=](const Task& task, int i, int j) {
    add(task, counts(i, j, task.rows), counts(i, j, task.rows), one);
  });
  ASSERT_STREQ(launcher_.status().message, "ok");
  EXPECT_EQ(get_values(counts.flat({0, 420})), Values(420, {1.0}));
}

TEST_F(Launches, SpillScratchThatSharedMemoryCannotHold) {
  const auto in = tensor<80>(random<80>(5 * 400).data, 5, 400),
             out = tensor<80>(allocate_rows<80>(5 * 400).data, 5, 400);
  cuda_sim::device.shared_bytes = kMinSharedMemoryPerBlock;
  launcher_.parallel_for<LaunchConfig{.scratch = sizeof(float) * 400 * 80}>(
      {5}, {400}, [=](const Task& task, int i) {
        const auto sequence = task.scratch.tensor<80>(0, 400);
        copy(task, sequence(task.rows), in(i, task.rows));
        add(task, out(i, task.rows), sequence(task.rows));
      });
  ASSERT_STREQ(launcher_.status().message, "ok");
  EXPECT_EQ(get_values(out.flat({0, 2000})), get_values(in.flat({0, 2000})));
}

TEST_F(Launches, CacheWeightsInSharedMemory) {
  const auto x = random<128>(100), weights = random<128>(96);
  const auto* const matrix = pack_matrix<96>(weights);
  const auto out = allocate_rows<96>(100);
  bool in_shared_memory = false;
  launcher_.parallel_for<LaunchConfig{.cached = sizeof(*matrix)}>({100, 16}, [&](const Task& task) {
    const auto& cached = task.cache(*matrix, 0);
    in_shared_memory = !is_global(&cached);
    linear(task, out(task.rows), x(task.rows), cached);
  });
  ASSERT_STREQ(launcher_.status().message, "ok");
  EXPECT_TRUE(in_shared_memory);
  EXPECT_LT(compute_relative_error(get_values(out), matmul_transposed(get_values(x), get_values(weights))),
            kTolerance<float>);
}

TEST_F(Launches, ReportAnOverflowOfF16) {
  const auto x = random<8>(3), out = allocate_rows<8>(3);
  const auto half_rows = allocate_rows<8, Half>(3);
  for (const float outlier : {70000.0f, 60000.0f}) {
    x[1][5] = outlier;
    launcher_.parallel_for({3}, [=](const Task& task) {
      add(task, half_rows, x);
      add<Activation::kRelu>(task, out, half_rows);
    });
    launcher_.check_finite(out);
    ASSERT_STREQ(launcher_.status().message, "ok");
    EXPECT_EQ(workspace_.wait(nullptr).code, outlier > 65504 ? Code::kOverflow : Code::kOk);
  }
}

TEST_F(Launches, StopAtTheFirstFailure) {
  launcher_.parallel_for<LaunchConfig{.temporary = 200 << 10}>({}, [](const Task&) {});
  launcher_.parallel_for({}, [](const Task&) {});
  EXPECT_EQ(launcher_.status().code, Code::kDeviceError);
  EXPECT_EQ(cuda_sim::counters.launches, 0);
}

TEST_F(Launches, RejectASmallWorkspace) {
  using Workspace = PlannedWorkspace<Footprint{.buffers = 1024}>;
  std::byte* const memory = allocate<std::byte>(Workspace::bytes() + 1);
  EXPECT_EQ(KernelLauncher(Workspace(memory, Workspace::bytes() - 1), nullptr).status().code,
            Code::kBadWorkspace);
  EXPECT_EQ(KernelLauncher(Workspace(memory + 1, Workspace::bytes()), nullptr).status().code, Code::kOk);
}

TEST_F(Launches, ReplayFromAGraph) {
  const auto x = random<4>(1, 0, 1);
  Graph graph;
  EXPECT_EQ(graph.launch(nullptr).code, Code::kBadArgument);
  const Status captured = graph.capture([&](cudaStream_t stream) {
    KernelLauncher launcher(workspace_, stream);
    launcher.parallel_for({}, [=](const Task& task) { add(task, x, x, x); });
    return launcher.status();
  });
  ASSERT_STREQ(captured.message, "ok");
  EXPECT_EQ(x[0][0], 1);
  EXPECT_EQ(graph.capture([&](cudaStream_t stream) { return workspace_.wait(stream); }).code,
            Code::kDeviceError);
  EXPECT_TRUE(graph.launch(nullptr).ok() && graph.launch(nullptr).ok());
  EXPECT_EQ(x[0][0], 4);
}

}  // namespace
}  // namespace diecast::cuda
