// The kernels that are built on BlockGemm, apart from tied attention.
#include "runtime/cuda/gemm/convolution.h"
#include "runtime/cuda/gemm/outer_product.h"
#include "support.h"

namespace diecast::cuda {
namespace {

double compute_exact_gelu(double x) { return x * std::erfc(-x / std::sqrt(2.0)) / 2; }

template <class T>
class Gemm : public Simulated {
 protected:
  ~Gemm() override { EXPECT_EQ(cuda_sim::counters.ldmatrix_conflicts, 0); }

  // `weights` has a row for each output, which consists of segments of Width elements.
  template <class Packed, int Width, int Inputs>
  const Packed* pack_row_major(Rows<Inputs, T> weights) {
    auto* const matrix = new (allocate<Packed>()) Packed{};
    for (int n = 0; n < weights.count; ++n) {
      for (int k = 0; k < Inputs; ++k)
        matrix->values[n][k / Width * pad_to_vector(Width) + k % Width] = weights[n][k];
    }
    return matrix;
  }

  // Checks gemm() with GELU, a bias and an in-place residual, and gated_gemm().
  template <int Inputs, int Outputs>
  void check_linear(int rows) {
    const auto x = random<Inputs, T>(rows), weights = random<Inputs, T>(Outputs, 0.2f);
    const auto gate = random<Outputs, T>(rows);
    const auto out = random<Outputs>(rows), gated = allocate_rows<Outputs>(rows);
    const auto& matrix = *pack_row_major<RowMajorMatrix<Inputs, Outputs, T>, Inputs>(weights);
    const auto& bias = *reinterpret_cast<const Bias<Outputs, float>*>(random<Outputs>(1).data);
    const Values matmul = matmul_transposed(get_values(x), get_values(weights));
    const Values expected = tabulate(rows, Outputs, [&](int r, int c) {
      return compute_exact_gelu(matmul[r][c] + bias.values[c] + out[r][c]);
    });
    launcher_.gemm<Activation::kGelu>(out, x, matrix, bias, out);
    launcher_.gated_gemm<Activation::kGelu>(gated, gate, x, matrix);
    ASSERT_STREQ(launcher_.status().message, "ok");
    EXPECT_LT(compute_relative_error(get_values(out), expected), kTolerance<float>);
    EXPECT_LT(compute_relative_error(get_values(gated), tabulate(rows, Outputs,
                                                                 [&](int r, int c) {
                                                                   return compute_exact_gelu(matmul[r][c]) *
                                                                          to_float(gate[r][c]);
                                                                 })),
              kTolerance<float>);
  }

  template <int Dilation, int Inputs, int Outputs>
  void check_convolution(int height, int width) {
    const auto x = random<Inputs, T>(height * width);
    const auto weights = random<9 * Inputs, T>(Outputs);
    const auto out = allocate_rows<Outputs>(height * width);
    const auto* const filter = pack_row_major<ConvolutionFilter<Inputs, Outputs, T>, Inputs>(weights);
    constexpr std::size_t kTemporary = get_convolution_tile(Outputs, sizeof(T)).get_temporary(sizeof(T));
    launcher_.parallel_for<LaunchConfig{.temporary = kTemporary, .threads = kGemmThreads}>(
        {.max_partitions = 3}, [=](const Task& task) {
          convolution<Dilation>(task, split_into_sequences(out, height), split_into_sequences(x, height),
                                *filter);
        });
    ASSERT_STREQ(launcher_.status().message, "ok");
    const Values neighborhoods = tabulate(x.count, std::size_t{9} * Inputs, [&](int token, int k) {
      const int i = token / width + (k / Inputs / 3 - 1) * Dilation,
                j = token % width + (k / Inputs % 3 - 1) * Dilation;
      return i >= 0 && i < height && j >= 0 && j < width ? to_float(x[i * width + j][k % Inputs]) : 0;
    });
    EXPECT_LT(compute_relative_error(get_values(out), matmul_transposed(neighborhoods, get_values(weights))),
              kTolerance<float>);
  }

  template <int Left, int Right, int Outputs, bool kIsNormed>
  void check_outer_product(int sequences, int tokens) {
    constexpr int kInputs = Left * Right, kTasks = 2;
    const auto left = split_into_sequences(random<Left, T>(sequences * tokens), sequences);
    const auto right = split_into_sequences(random<Right, T>(sequences * tokens), sequences);
    const auto weights = random<kInputs, T>(Outputs);
    const auto norm_scale = random<kInputs>(1), norm_bias = random<kInputs>(1);
    const auto bias = random<Outputs>(1), out = allocate_rows<Outputs>(tokens * tokens);
    const auto* const matrix = pack_row_major<RowMajorMatrix<kInputs, Outputs, T>, kInputs>(weights);
    constexpr OuterProductLayout kLayout{Left, Right, Outputs, sizeof(T)};
    constexpr LaunchConfig kConfig{.temporary = kLayout.get_temporary(),
                                   .threads = kGemmThreads,
                                   .workspace = kTasks * kLayout.get_group_bytes()};
    launcher_.parallel_for<kConfig>({.max_partitions = kTasks}, [=](const Task& task) {
      const auto pairs = split_into_sequences(out, tokens);
      if constexpr (kIsNormed) {
        outer_product<Reduction::kMean>(task, pairs, left, right, *matrix, bias, norm_scale, norm_bias,
                                        1e-5f);
      } else {
        outer_product<Reduction::kMean>(task, pairs, left, right, *matrix, bias);
      }
    });
    ASSERT_STREQ(launcher_.status().message, "ok");
    Values products = tabulate(out.count, kInputs, [&](int pair, int k) {
      double sum = 0;
      for (int s = 0; s < sequences; ++s)
        sum += double{to_float(left[s][pair / tokens][k / Right])} *
               to_float(right[s][pair % tokens][k % Right]);
      return sum / sequences;
    });
    if (kIsNormed) products = compute_layer_norm(products, get_values(norm_scale), get_values(norm_bias));
    const Values matmul = matmul_transposed(products, get_values(weights));
    EXPECT_LT(compute_relative_error(
                  get_values(out),
                  tabulate(out.count, Outputs, [&](int r, int c) { return matmul[r][c] + bias[0][c]; })),
              kTolerance<T>);
  }
};
TYPED_TEST_SUITE(Gemm, OperandTypes);

// On three SMs, these row counts select the tiles 64×64, 64×96 and 128×128 in 16 bits.
TYPED_TEST(Gemm, LinearInEveryTileShape) {
  for (const int rows : {1, 150, 330}) this->template check_linear<328, 96>(rows);
  for (const int rows : {130, 380}) this->template check_linear<72, 256>(rows);
}
TYPED_TEST(Gemm, LinearOfUnalignedWidths) {
  this->template check_linear<76, 70>(65);
  this->template check_linear<33, 131>(65);
}

TYPED_TEST(Gemm, Convolution) { this->template check_convolution<1, 40, 160>(7, 21); }
TYPED_TEST(Gemm, DilatedConvolutionOfOddWidths) { this->template check_convolution<3, 5, 7>(9, 4); }

TYPED_TEST(Gemm, NormedOuterProduct) { this->template check_outer_product<32, 32, 72, true>(37, 11); }
TYPED_TEST(Gemm, OuterProductOfOddWidths) { this->template check_outer_product<3, 70, 5, false>(3, 18); }

TEST_F(Simulated, UsesTensorCoresInF32OnlyWhereTheyAreFaster) {
  const auto x = random<8>(200), out = allocate_rows<8>(200), weights = random<8>(8);
  const Values matmul = matmul_transposed(get_values(x), get_values(weights));
  const Values expected = tabulate(200, 8, [&](int r, int c) { return std::max(matmul[r][c], 0.0); });
  for (const int architecture : {80, 86, 89, 90, 120}) {
    cuda_sim::device.architecture = architecture;
    cuda_sim::counters = {};
    const PlannedWorkspace<Footprint{.library = 1024}> workspace;
    KernelLauncher launcher(workspace, nullptr);
    launcher.gemm<Activation::kRelu>(out, x,
                                     *reinterpret_cast<const RowMajorMatrix<8, 8, float>*>(weights.data));
    ASSERT_STREQ(launcher.status().message, "ok");
    EXPECT_EQ(cuda_sim::counters.launches, architecture == 80 || architecture == 90 ? 1 : 2);
    EXPECT_LT(compute_relative_error(get_values(out), expected), kTolerance<float>);
  }
}

TEST(Gelu, HasF32AccuracyAndPropagatesOverflow) {
  for (int step = -4000; step <= 4000; ++step) {
    const float x = static_cast<float>(step) / 256;
    ASSERT_NEAR(compute_gelu(x), compute_exact_gelu(x), 2e-7 * std::max(1.0f, x)) << x;
  }
  EXPECT_TRUE(std::isnan(compute_gelu(NAN)));
  EXPECT_EQ(compute_gelu(INFINITY), INFINITY);
}

}  // namespace
}  // namespace diecast::cuda
