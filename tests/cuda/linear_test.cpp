#include "runtime/cuda/gemm/feed_forward.h"
#include "support.h"

namespace diecast::cuda {
namespace {

template <class T>
class Linear : public Simulated {
 protected:
  template <int Inputs, int Outputs>
  void check(int rows) {
    const auto x = random<Inputs>(rows, 1, 3), norm_scale = random<Inputs>(1), norm_bias = random<Inputs>(1);
    const auto weights = random<Inputs, T>(Outputs, 0.2f);
    const auto* const matrix = pack_matrix<Outputs>(weights);
    const Rows<Outputs> bias{random<Outputs>(1).data, 1, 0};
    const auto out = random<Outputs, T>(rows);
    const Values matmul =
        matmul_transposed(compute_layer_norm(get_values(x), get_values(norm_scale), get_values(norm_bias)),
                          get_values(weights));
    const Values expected = tabulate(rows, Outputs, [&](int r, int c) {
      return std::max(0.0, matmul[r][c] + bias[0][c] + to_float(out[r][c]));
    });

    launcher_.parallel_for({rows, kBlockRows, ceil_div(Outputs, kPanel)}, [=](const Task& task) {
      linear<Activation::kRelu>(task, out(task.rows), layer_norm(x(task.rows), norm_scale, norm_bias, 1e-5f),
                                *matrix, bias, out(task.rows));
    });
    ASSERT_STREQ(launcher_.status().message, "ok");
    EXPECT_LT(compute_relative_error(get_values(out), expected), kTolerance<T>);
  }
};
TYPED_TEST_SUITE(Linear, OperandTypes);

TYPED_TEST(Linear, FullTiles) { this->template check<64, 128>(150); }
TYPED_TEST(Linear, OddWidths) { this->template check<50, 77>(17); }
TYPED_TEST(Linear, LargeKWithOneOutputColumn) { this->template check<1030, 1>(40); }

TYPED_TEST(Linear, FeedForwardKeepsItsHiddenUnitsInRegisters) {
  const auto x = this->template random<36>(150), out = this->template allocate_rows<36>(150);
  const auto up = this->template random<36, TypeParam>(70);
  const auto down = this->template random<70, TypeParam>(36);
  const Rows<70> bias{this->template random<70>(1).data, 1, 0};
  const Values units = matmul_transposed(get_values(x), get_values(up));
  const Values matmul = matmul_transposed(
      tabulate(150, 70, [&](int r, int c) { return std::max(0.0, units[r][c] + bias[0][c]); }),
      get_values(down));
  const auto* const first = this->template pack_matrix<70>(up);
  const auto* const second = this->template pack_matrix<36>(down);
  const Values expected = tabulate(150, 36, [&](int r, int c) { return matmul[r][c] + x[r][c]; });
  constexpr int kElements = count_feed_forward_stage_elements(36, 36);
  const auto global_stages = this->template allocate_rows<kElements, TypeParam>(1);
  for (const bool has_spilled : {false, true}) {
    std::fill_n(out.data, 150 * 36, NAN);
    this->launcher_.template parallel_for<LaunchConfig{.scratch = kElements * sizeof(TypeParam)}>(
        {150, kBlockRows}, [=](const Task& task) {
          const auto stages = has_spilled ? global_stages : task.scratch.tensor<kElements, TypeParam>(0)();
          feed_forward<Activation::kRelu>(task, out(task.rows), x(task.rows), *first, bias, *second, stages,
                                          x(task.rows));
        });
    ASSERT_STREQ(this->launcher_.status().message, "ok");
    EXPECT_LT(compute_relative_error(get_values(out), expected), kTolerance<TypeParam>);
  }
}

TYPED_TEST(Linear, AddsBiasAndResidualInCublasLtAndFallback) {
  const auto weights = this->template random<40, TypeParam>(88);
  const auto bias = this->template random<88>(2);
  for (const bool is_unsupported : {false, true}) {
    cuda_sim::device.cublaslt_unsupported = is_unsupported;
    const int rows = is_unsupported ? 100 : 19;  // the algorithm is cached per shape
    const auto x = this->template random<40, TypeParam>(rows);
    const auto out = this->template random<88>(rows);
    const Values matmul = matmul_transposed(get_values(x), get_values(weights));
    const Values expected =
        tabulate(rows, 88, [&](int r, int c) { return matmul[r][c] + bias[0][c] + out[r][c]; });
    this->launcher_.gemm(out, x, *reinterpret_cast<const RowMajorMatrix<40, 88, TypeParam>*>(weights.data),
                         *reinterpret_cast<const Bias<88, float>*>(bias.data), out);
    ASSERT_STREQ(this->launcher_.status().message, "ok");
    EXPECT_LT(compute_relative_error(get_values(out), expected), kTolerance<float>);
  }
}

TEST_F(Simulated, NormalizesAWideRowInPlace) {
  const auto x = random<330>(11, 1, 5), norm_scale = random<330>(1), norm_bias = random<330>(1);
  const Values expected = compute_layer_norm(get_values(x), get_values(norm_scale), get_values(norm_bias));
  launcher_.parallel_for({11, 8}, [=](const Task& task) {
    normalize(task, x(task.rows), layer_norm(x(task.rows), norm_scale, norm_bias, 1e-5f));
  });
  ASSERT_STREQ(launcher_.status().message, "ok");
  EXPECT_LT(compute_relative_error(get_values(x), expected), kTolerance<float>);
}

TEST_F(Simulated, ComputesRmsNorm) {
  const auto x = random<330>(11, 1, 5), norm_scale = random<330>(1);
  const Values expected = tabulate(11, 330, [&](int r, int c) {
    const double squares = std::inner_product(x[r], x[r] + 330, x[r], 0.0);
    return x[r][c] / std::sqrt(squares / 330 + 0.5) * norm_scale[0][c];
  });
  launcher_.parallel_for({11, 8}, [=](const Task& task) {
    normalize(task, x(task.rows), rms_norm(x(task.rows), norm_scale, 0.5f));
  });
  ASSERT_STREQ(launcher_.status().message, "ok");
  EXPECT_LT(compute_relative_error(get_values(x), expected), kTolerance<float>);
}

TEST_F(Simulated, NormalizesConstantRowsToTheBias) {
  const auto x = random<330>(9), norm_scale = random<330>(1), norm_bias = random<330>(1);
  for (int r = 0; r < x.count; ++r) std::fill_n(x[r], 330, x[r][0] * std::pow(10.0f, r));
  launcher_.parallel_for({9, 8}, [=](const Task& task) {
    normalize(task, x(task.rows), layer_norm(x(task.rows), norm_scale, norm_bias, 1e-12f));
  });
  ASSERT_STREQ(launcher_.status().message, "ok");
  EXPECT_EQ(get_values(x), Values(9, get_values(norm_bias)[0]));
}

}  // namespace
}  // namespace diecast::cuda
