// The simulator must detect undefined behavior in kernels, and use the PTX manual's fragment layouts.
#include "support.h"

namespace diecast::cuda {
namespace {

using Simulator = Simulated;

template <class Body>
void call(Body body) {
  body(thread_index());
}

template <class Body>
cudaError_t launch(unsigned threads, std::size_t shared_bytes, Body body) {
  const cudaLaunchConfig_t config{1, threads, shared_bytes, nullptr, nullptr, 0};
  return cudaLaunchKernelEx(&config, call<Body>, body);
}

float* shared_floats() { return reinterpret_cast<float*>(shared_memory()); }

TEST_F(Simulator, DetectsAMissingBarrierInEitherWarpOrder) {
  for (const int writer : {0, 32}) {
    for (const bool barrier : {true, false}) {
      int stale_reads = 0;
      for (int run = 0; run < 2; ++run) {
        const cudaError_t error = launch(64, 4, [&](int thread) {
          if (thread == writer) write(shared_floats(), 7.0f);
          if (barrier) __syncthreads();
          if (thread == 32 - writer && std::isnan(read(shared_floats()))) ++stale_reads;
        });
        ASSERT_EQ(error, cudaSuccess);
      }
      EXPECT_EQ(stale_reads, barrier ? 0 : 1);
    }
  }
}

TEST_F(Simulator, DetectsAMissingAsyncCopyWait) {
  const auto from = random<4>(32);
  for (const bool wait : {true, false}) {
    int match_count = 0;
    const cudaError_t error = launch(32, 512, [&](int thread) {
      float* const to = &shared_floats()[std::ptrdiff_t{4} * thread];
      write(to, from[thread][0]);  // a stale but correct value must not hide the bug
      copy_async(to, from[thread]);
      if (wait) wait_for_copies();
      __syncthreads();
      match_count += read(to) == from[thread][0];
    });
    ASSERT_EQ(error, cudaSuccess);
    EXPECT_EQ(match_count, wait ? 32 : 0);
  }
}

TEST_F(Simulator, CompletesOnlyTheCopyGroupsThatAThreadWaitsFor) {
  const auto from = random<4>(3);
  int complete_count = 0;
  const cudaError_t error = launch(32, 48, [&](int thread) {
    if (thread > 0) return;
    const Rows<4> stages{shared_floats(), 3, 4};
    for (int group = 0; group < 3; ++group) {
      copy_async(stages[group], from[group]);
      commit_copies();
    }
    wait_for_copies<1>();
    for (int group = 0; group < 3; ++group) complete_count += read(stages[group]) == from[group][0];
  });
  ASSERT_EQ(error, cudaSuccess);
  EXPECT_EQ(complete_count, 2);
}

TEST_F(Simulator, RequiresADependentLaunchToWaitFirst) {
  const float* const global = allocate<float>();
  const auto launch_dependent = [](auto body) {
    cudaLaunchAttribute attribute{cudaLaunchAttributeProgrammaticStreamSerialization, {1}};
    const cudaLaunchConfig_t config{1, 32, 0, nullptr, &attribute, 1};
    return cudaLaunchKernelEx(&config, call<decltype(body)>, body);
  };
  for (const bool waits_first : {true, false}) {
    const cudaError_t error = launch_dependent([&](int) {
      if (waits_first) wait_for_previous_grid();
      read(global);
      wait_for_previous_grid();
    });
    EXPECT_EQ(error, waits_first ? cudaSuccess : cudaErrorIllegalAddress);
  }
  EXPECT_EQ(launch_dependent([](int) {}), cudaErrorLaunchFailure);
}

TEST_F(Simulator, CatchesAccessesOutOfBounds) {
  float* const global = allocate<float>(32);
  const float on_host = 0;
  EXPECT_EQ(launch(32, 128, [&](int i) { write(shared_floats() + i, read(global + i)); }), cudaSuccess);
  EXPECT_EQ(launch(32, 0, [&](int i) { write(global + i + 1, 0.0f); }), cudaErrorIllegalAddress);
  EXPECT_EQ(launch(32, 0, [&](int i) { read(global + i - 1); }), cudaErrorIllegalAddress);
  EXPECT_EQ(launch(32, 124, [&](int i) { read(shared_floats() + i); }), cudaErrorIllegalAddress);
  EXPECT_EQ(launch(32, 0, [&](int) { read(&on_host); }), cudaErrorIllegalAddress);
  EXPECT_EQ(launch(32, 32, [&](int) { copy_async(shared_floats(), shared_floats() + 4); }),
            cudaErrorIllegalAddress);
}

TEST_F(Simulator, CatchesMisalignedVectors) {
  float* const global = allocate<float>(32);
  EXPECT_EQ(launch(32, 0, [&](int) { load_vec4<4>(global + 2, 0); }), cudaErrorMisalignedAddress);
  EXPECT_EQ(launch(32, 16, [&](int) { copy_async(shared_floats(), global + 2); }),
            cudaErrorMisalignedAddress);
}

TEST_F(Simulator, CatchesDivergence) {
  EXPECT_EQ(launch(32, 0, [](int i) { i < 5 ? shuffle_xor(0, 1) : 0; }), cudaErrorLaunchFailure);
  EXPECT_EQ(launch(64, 0, [](int i) { i < 32 ? __syncthreads() : void(); }), cudaErrorLaunchFailure);
}

TEST_F(Simulator, RejectsInvalidLaunchConfigs) {
  const auto idle = [](int) {};
  const auto allow = [](int bytes) {
    return cudaFuncSetAttribute(call<std::remove_const_t<decltype(idle)>>,
                                cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  };
  EXPECT_EQ(launch(1024, 48 << 10, idle), cudaSuccess);
  EXPECT_EQ(launch(1056, 0, idle), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch(32, 49 << 10, idle), cudaErrorInvalidValue);
  EXPECT_EQ(allow(164 << 10), cudaErrorInvalidValue);
  EXPECT_EQ(allow(49 << 10), cudaSuccess);
  EXPECT_EQ(launch(32, 49 << 10, idle), cudaSuccess);
}

TEST_F(Simulator, EnforcesTheConstraintsOfCublasLt) {
  const auto matrix = random<16, Half>(16), in = random<16, Half>(5);
  const auto accepts = [&](auto x, auto out) {
    CublasLtGemm gemm(ColumnMajorView(matrix), ColumnMajorView(x), ColumnMajorView(out), nullptr, {}, false);
    bool is_supported = false;
    return gemm.enqueue(workspace_.resources(), nullptr, is_supported).ok() && is_supported;
  };
  EXPECT_TRUE(accepts(in, allocate_rows<16>(5)));
  EXPECT_FALSE(accepts(in, allocate_rows<16>(4))) << "mismatched shapes";
  EXPECT_FALSE(accepts(random<16>(5), allocate_rows<16>(5))) << "mixed operand types";
  EXPECT_FALSE(accepts(in, allocate_rows<16, BFloat>(5))) << "unsupported output type";
  EXPECT_FALSE(accepts(random<20, Half>(5).columns<0, 16>(), allocate_rows<16>(5))) << "misaligned rows";
  EXPECT_FALSE(accepts(in, in)) << "output aliases input";
}

// Element i of a lane's fragment, by the manual's "Matrix Fragments for mma.m16n8k16" and "m16n8k8".
template <class T>
struct Fragments {
  int group = lane_index() >> 2, in_group = lane_index() % 4;

  std::pair<int, int> a(int i) const {
    if (std::is_same_v<T, float>)
      return {i == 0 || i == 2 ? group : group + 8, i < 2 ? in_group : in_group + 4};
    return {i < 2 || (4 <= i && i < 6) ? group : group + 8, in_group * 2 + (i & 1) + (i >= 4 ? 8 : 0)};
  }
  std::pair<int, int> b(int i) const {
    if (std::is_same_v<T, float>) return {i == 0 ? in_group : in_group + 4, group};
    return {in_group * 2 + (i & 1) + (i >= 2 ? 8 : 0), group};
  }
  std::pair<int, int> c(int i) const { return {i < 2 ? group : group + 8, in_group * 2 + (i & 1)}; }
};

template <class T>
class Mma : public Simulated {};
TYPED_TEST_SUITE(Mma, OperandTypes);

TYPED_TEST(Mma, HasTheLayoutsOfTheManual) {
  constexpr int kPerRegister = 4 / sizeof(TypeParam), kDepth = 8 * kPerRegister;
  std::minstd_rand generator(kDepth);  // NOLINT(bugprone-random-generator-seed)
  const auto small = [&](int, int) { return static_cast<double>(generator() % 64) - 32; };
  const Values a = tabulate(16, kDepth, small), b = tabulate(kDepth, 8, small), c = tabulate(16, 8, small);
  Values actual = c;
  const cudaError_t error = launch(32, 0, [&](int) {
    const Fragments<TypeParam> at;
    const auto element = [](const Values& matrix, std::pair<int, int> position) {
      return static_cast<float>(matrix[position.first][position.second]);
    };
    TypeParam left[4 * kPerRegister], right[2 * kPerRegister];
    for (int i = 0; i < 4 * kPerRegister; ++i) left[i] = from_float<TypeParam>(element(a, at.a(i)));
    for (int i = 0; i < 2 * kPerRegister; ++i) right[i] = from_float<TypeParam>(element(b, at.b(i)));
    std::uint32_t left_registers[4], right_registers[2];
    std::memcpy(left_registers, left, 16);
    std::memcpy(right_registers, right, 8);
    Vec4<float> accumulator = make_vec4([&](int i) { return element(c, at.c(i)); });
    mma<TypeParam>(accumulator.at[0], accumulator.at[1], accumulator.at[2], accumulator.at[3], left_registers,
                   right_registers);
    for (int i = 0; i < 4; ++i) actual[at.c(i).first][at.c(i).second] = accumulator.at[i];
  });
  ASSERT_EQ(error, cudaSuccess);
  const Values matmul = matmul_transposed(a, transpose(b));
  EXPECT_EQ(actual, tabulate(16, 8, [&](int r, int n) { return matmul[r][n] + c[r][n]; }));
}

// Element (r, c) of matrix m holds 0xmrc. Four lanes get each row, a pair of elements each.
TEST_F(Simulator, LdmatrixAndMovmatrixHaveTheLayoutsOfTheManual) {
  for (const std::size_t pitch : {16, 128}) {
    cuda_sim::counters = {};
    const cudaError_t error = launch(32, 32 * pitch, [&](int lane) {
      auto* const row = reinterpret_cast<std::uint16_t*>(shared_memory() + lane * pitch);
      for (int c = 0; c < 8; ++c) write<std::uint16_t>(row + c, lane / 8 << 8 | lane % 8 << 4 | c);
      __syncthreads();
      std::uint32_t loaded[4], transposed[4];
      ldmatrix<false>(loaded, row);
      ldmatrix<true>(transposed, row);
      for (unsigned m = 0, g = lane / 4, t = lane % 4; m < 4; ++m) {
        EXPECT_EQ(loaded[m], (m << 8 | g << 4 | 2 * t) * 0x10001 + 0x10000);
        EXPECT_EQ(transposed[m], (m << 8 | 2 * t << 4 | g) * 0x10001 + 0x100000);
        EXPECT_EQ(movmatrix(loaded[m]), transposed[m]);
      }
    });
    ASSERT_EQ(error, cudaSuccess);
    EXPECT_EQ(cuda_sim::counters.ldmatrix_conflicts, pitch == 16 ? 0 : 2 * 4 * 7);
  }
}

}  // namespace
}  // namespace diecast::cuda
