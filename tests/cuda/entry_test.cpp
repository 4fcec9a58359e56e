// A model's entry points on the simulator's two devices, in C++ and through the C interface.
#include "runtime/cuda/entry.h"

#include "runtime/cuda/elementwise.h"
#include "runtime/weights.h"
#include "support.h"

namespace diecast::cuda {
namespace {

using cuda_sim::counters;
using Floats = std::vector<float>;

// y = relu(-x), as one cuBLASLt GEMM and one kernel launch.
constexpr int kWidth = 8, kMaxRows = 3;
using Negation = RowMajorMatrix<kWidth, kWidth, float>;
using Workspace = PlannedWorkspace<Footprint{.library = 1024}>;

struct Weights : DeviceMemory {
  Status load(const char*, Check = {}) {
    Negation matrix{};
    for (int i = 0; i < kWidth; ++i) matrix.values[i][i] = -1;
    return upload(&matrix, sizeof(matrix));
  }
  Status view(std::span<const std::byte>, Check) { return load(""); }
};

Status run(const Weights& weights, Workspace& workspace, const void* const* in, float* const* out,
           const int* rows, cudaStream_t stream) {
  const Rows<kWidth, const float> x{static_cast<const float*>(*in), *rows, kWidth};
  const Rows<kWidth> y{*out, *rows, kWidth};
  DIECAST_TRY(check_arguments(weights, workspace, x.data, y.data));
  KernelLauncher launcher(workspace, stream);
  launcher.gemm(y, x, *static_cast<const Negation*>(weights.data()));
  launcher.parallel_for({*rows}, [=](const Task& task) { add<Activation::kRelu>(task, y, y); });
  return launcher.status();
}

Floats make_ramp(int rows, float first) {
  Floats values(std::size_t{kWidth} * rows);
  std::iota(values.begin(), values.end(), first);
  return values;
}

Floats compute_expected(Floats x) {
  for (float& value : x) value = std::max(-value, 0.0f);
  return x;
}

// The weights, workspace and tensors of a run, all on one device.
struct DeviceFixture {
  Weights weights;
  Workspace workspace;
  DeviceMemory x, y;
  Floats input = make_ramp(kMaxRows, -9);

  static DeviceFixture on(int device) {
    const DeviceGuard scope(device);
    DeviceFixture fixture;
    EXPECT_TRUE(fixture.weights.load("").ok());
    EXPECT_TRUE(fixture.x.upload(fixture.input.data(), sizeof(float) * fixture.input.size()).ok());
    EXPECT_TRUE(fixture.y.allocate(sizeof(float) * fixture.input.size()).ok());
    return fixture;
  }

  const char* run_with(const Weights& chosen, const void* in) {
    auto* const out = static_cast<float*>(y.data());
    return run(chosen, workspace, &in, &out, &kMaxRows, nullptr).message;
  }

  void expect_correct_result() {
    EXPECT_STREQ(run_with(weights, x.data()), "ok");
    EXPECT_STREQ(workspace.wait(nullptr).message, "ok");
    const auto* const values = static_cast<const float*>(y.data());
    EXPECT_EQ(Floats(values, values + input.size()), compute_expected(input));
  }
};

using Entry = Simulated;

TEST_F(Entry, MakesNoQueriesInSteadyState) {
  for (const bool is_unsupported : {false, true}) {
    cuda_sim::device.cublaslt_unsupported = is_unsupported;
    DeviceFixture model = DeviceFixture::on(0);
    counters = {};
    model.expect_correct_result();
    EXPECT_GT(counters.queries, 0);
    counters = {};
    model.expect_correct_result();
    EXPECT_EQ(counters.launches, 2);
    EXPECT_EQ(counters.queries + counters.allocations, 0);
  }
}

TEST_F(Entry, RunsOnTheDeviceOfItsWorkspace) {
  DeviceFixture first = DeviceFixture::on(0), second = DeviceFixture::on(1);
  first.expect_correct_result();
  second.expect_correct_result();
  EXPECT_EQ(cuda_sim::current_device, 0);

  using testing::IsSubstring;
  EXPECT_PRED_FORMAT2(IsSubstring, "different devices", second.run_with(first.weights, second.x.data()));
  EXPECT_PRED_FORMAT2(IsSubstring, "workspace's device", second.run_with(second.weights, first.x.data()));
  EXPECT_PRED_FORMAT2(IsSubstring, "workspace's device",
                      second.run_with(second.weights, second.input.data()));
  EXPECT_PRED_FORMAT2(IsSubstring, "not on the current device",
                      Workspace(second.x.data(), Workspace::bytes()).status().message);
}

TEST_F(Entry, ReplaysAGraphForUnalignedHostTensors) {
  static constexpr diecast_tensor kTensors[] = {{"x", "F32", 2, {kMaxRows, kWidth}, {0, -1}}};
  static constexpr diecast_count kCounts[] = {{"rows", kMaxRows}};
  const diecast_model api =
      CFunctions<Weights, Workspace, run, true>::model("", "", "", kTensors, kTensors, kCounts);
  diecast_weights* weights = nullptr;
  diecast_workspace* workspace = nullptr;
  {
    const DeviceGuard guard(1);
    ASSERT_EQ(api.load_weights("", 0, &weights).code, 0);
    ASSERT_EQ(api.make_workspace({}, nullptr, 0, &workspace).code, 0);
  }
  float first = -20;
  const auto replay = [&](int rows) {
    ++first;
    const Floats shifted = make_ramp(rows + 1, first - 1);
    const void* const in = &shifted[1];  // misaligned
    Floats y(std::size_t{kWidth} * rows);
    float* const out = y.data();
    EXPECT_STREQ(api.replay(weights, workspace, &in, &out, &rows, nullptr).message, "ok");
    EXPECT_EQ(y, compute_expected(make_ramp(rows, first)));
  };
  // The larger count reallocates the staging buffers, which invalidates the smaller count's graph.
  for (const int rows : {2, 2, 3, 2}) replay(rows);
  counters = {};
  for (const int rows : {2, 3, 2, 3}) replay(rows);
  EXPECT_EQ(counters.graph_launches, 4);
  // This model sets no error flags, so replay does not synchronize.
  EXPECT_EQ(counters.queries + counters.allocations + counters.synchronizations, 0);
  api.free_workspace(workspace);
  api.free_weights(weights);
}

}  // namespace
}  // namespace diecast::cuda
