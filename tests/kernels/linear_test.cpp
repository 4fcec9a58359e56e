#include "tests/kernels/support.h"

#define HWY_TARGET_INCLUDE "tests/kernels/linear_test.cpp"
#include <hwy/foreach_target.h>
#include <hwy/tests/hwy_gtest.h>

#include "runtime/cpu/kernels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace diecast::HWY_NAMESPACE {

namespace ref = reference;
using enum Operand;

constexpr double tolerance(Operand type) {
  return type == kF32 ? 2e-6 : type == kInt16 ? 5e-4 : type == kBf16 ? 5e-3 : 2e-2;
}

// A K that is not a multiple of three K groups, and an N with a partial vector.
constexpr int kIn = 770, kOut = 83;

template <Operand Type>
Floats3<kOut> run_gemm(const Array& x, const Array& w, int partition_count = 1, bool allow_winograd = true) {
  Floats3<kIn> in(x);
  Floats3<kOut> out(with_size(x.dims, 2, kOut));
  const auto matrix = packed<kIn, kOut, Type>(w);
  run_partitions(partition_count, get_linear_temporary(in.rows().count, kIn, Type),
                 [&](const Task& task) { run_linear(allow_winograd, task, out.rows(), in.rows(), *matrix); });
  return out;
}

void for_each_type(auto test) {
  test(std::integral_constant<Operand, kF32>());
  test(std::integral_constant<Operand, kBf16>());
  test(std::integral_constant<Operand, kInt16>());
  test(std::integral_constant<Operand, kInt8>());
}

// Compares each row separately, so that a large row cannot hide the error of a small one.
void expect_rows_close(const Floats3<kOut>& actual, const Array& expected, double limit) {
  const std::vector<double> values(actual.values.begin(), actual.values.end());
  for (std::size_t at = 0; at < values.size(); at += kOut) {
    EXPECT_LE(compute_relative_error(std::span(values).subspan(at, kOut),
                                     std::span(expected.values).subspan(at, kOut)),
              limit)
        << "row " << at / kOut;
  }
}

void MatchesFloat64ForAnyRowCount() {
  for_each_type([](auto type) {
    const Array w = random_array({kOut, kIn});
    for (const int rows : {1, 2, 3, 4, 5, 6, 16, 37, 48}) {
      const Array x = random_array({1, rows, kIn});
      for (const bool allow_winograd : {false, true})
        EXPECT_LT(run_gemm<type>(x, w, 1, allow_winograd).error_from(ref::linear(x, w)), tolerance(type))
            << rows;
    }
  });
}

void GivesARowTheSameBitsForAnyPartition() {
  for_each_type([](auto type) {
    Array x = random_array({1, 13, kIn});
    x.values[4 * kIn + 9] = 5000;  // in f32, this row uses a different inner product than its neighbors
    const Array w = random_array({kOut, kIn});
    const std::vector<float> all_rows = run_gemm<type>(x, w).values,
                             sliced_rows = run_gemm<type>(slice(x, 1, 3, 7), w, 2).values;
    EXPECT_TRUE(std::ranges::equal(sliced_rows,
                                   std::span(all_rows).subspan(std::size_t{3} * kOut, sliced_rows.size())));
  });
}

void KeepsF32AccurateWithOutliers() {
  Array x = random_array({1, 12, kIn});
  Array w = random_array({kOut, kIn});
  // Adjacent outlier channels, which Winograd's inner product would multiply with each other, and more of
  // them in each row.
  for (int row = 0; row < 12; ++row) {
    for (int i = 0; i < row * row / 4 + 1; ++i) x.values[row * kIn + 30 + i] *= 1000;
  }
  expect_rows_close(run_gemm<kF32>(x, w), ref::linear(x, w), 2e-6);
  // Weights that attenuate those channels leave a result far smaller than the rows' norms suggest.
  for (int i = 0; i < kOut * kIn; ++i)
    w.values[i] = static_cast<float>(w.values[i] * (i % kIn >= 30 && i % kIn < 62 ? 1e-3 : 1));
  expect_rows_close(run_gemm<kF32>(x, w), ref::linear(x, w), 1e-5);
  // The same with the operands swapped.
  x = random_array({1, 12, kIn});
  w = random_array({kOut, kIn});
  for (int i = 0; i < kOut; ++i) {
    w.values[i * kIn + 3] *= 1000;
    w.values[i * kIn + 4] *= 1000;
  }
  for (int i = 0; i < 12; ++i) std::fill_n(&x.values[i * kIn + 3], 2, 0);
  expect_rows_close(run_gemm<kF32>(x, w), ref::linear(x, w), 2e-6);
}

void KeepsF32AccurateOnPositiveRows() {
  const Array x = ref::add(random_array({1, 8, kIn}, 0x1p-4), Array({1}, 1)), w = random_array({kOut, kIn});
  expect_rows_close(run_gemm<kF32>(x, w), ref::linear(x, w), 2e-6);
}

// Selects the outliers among `count` features: a contiguous range, a fixed stride, or a random subset.
std::vector<bool> some_features(std::mt19937& engine, int count) {
  const int kind = static_cast<int>(engine() % 3), period = 2 << engine() % 5;
  const int length = std::max(1, count >> engine() % 8);
  std::vector<bool> chosen(count);
  for (int i = 0; i < count; ++i) {
    chosen[i] = kind == 0   ? i < length
                : kind == 1 ? i % period < 2
                            : static_cast<int>(engine() % count) < length;
  }
  return chosen;
}

// Features on a different scale than the rest, which all or some of the columns attenuate, ignore or read
// exclusively.
std::pair<Array, Array> make_adversarial_operands(int seed, int rows, int inputs, int outputs) {
  std::mt19937 engine(seed);
  Array x = random_array({1, rows, inputs}), w = random_array({outputs, inputs});
  const std::vector<bool> chosen = some_features(engine, inputs);
  const double unit = std::pow(10, (static_cast<int>(engine() % 25) - 8) / 4.0);
  const double damping = std::array{0.0, 1 / unit, 1 / (unit * unit), 1.0}[engine() % 4];
  const double size = std::pow(10, std::array{0, 0, 0, -25, -9, 9, 20}[engine() % 7]);
  const bool positive = engine() % 2, signs_only = engine() % 4 == 0;
  const int every = std::array{1, 2, outputs}[engine() % 3];
  for (int i = 0; i < rows * inputs; ++i) {
    const double value = positive ? 1 + x.values[i] / 16 : x.values[i];
    const bool stands_out =
        chosen[i % inputs] && i / inputs % 3 != 0;  // so that both inner products occur within a tile
    x.values[i] = static_cast<float>(value * size * (stands_out ? unit : 1));
  }
  for (int i = 0; i < outputs * inputs; ++i) {
    const double value = signs_only ? std::copysign(1, w.values[i]) : w.values[i];
    w.values[i] = static_cast<float>(value * (chosen[i % inputs] && i / inputs % every == 0 ? damping : 1));
  }
  return {x, w};
}

// Each element's error is bounded relative to its terms, like the rounding error of a direct FMA sum.
template <int Inputs>
void check_adversarial_gemms(int seeds) {
  constexpr int kRows = 7, kOutputs = 19;
  const auto squared = [](const Array& operand) { return ref::multiply(operand, operand); };
  int with_paired_rows = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    const auto [x, w] = make_adversarial_operands(seed, kRows, Inputs, kOutputs);
    const Array expected = ref::linear(x, w), squares = ref::linear(squared(x), squared(w));
    Floats3<Inputs> in(x);
    const auto matrix = packed<Inputs, kOutputs, kF32>(w);
    std::vector<float> results[2];
    for (const bool allow_winograd : {false, true}) {
      Floats3<kOutputs> out(expected.dims);
      run_partitions(1, get_linear_temporary(kRows, Inputs, kF32), [&](const Task& task) {
        run_linear(allow_winograd, task, out.rows(), in.rows(), *matrix);
      });
      for (std::size_t i = 0; i < out.values.size(); ++i) {
        ASSERT_NEAR(out.values[i], expected.values[i], 16 * 0x1p-24 * std::sqrt(Inputs * squares.values[i]))
            << "seed " << seed << ", element " << i << (allow_winograd ? ", Winograd" : ", direct");
      }
      results[allow_winograd] = out.values;
    }
    with_paired_rows += results[0] != results[1];
  }
  EXPECT_EQ(with_paired_rows > seeds / 4, kMayHaveSeparateAdders) << with_paired_rows;
}

void KeepsF32AccurateOnAdversarialOperands() {
  check_adversarial_gemms<64>(600);
  check_adversarial_gemms<kIn>(200);
}

// Without rotation, an outlier would leave the other features few levels, and a constant row would become a
// spike.
void SpreadsInt8Outliers() {
  Array x = random_array({1, 6, kIn}), w = random_array({kOut, kIn});
  for (int row = 0; row < 5; ++row) {
    const int feature = row * 170;
    x.values[row * kIn + feature] = 60;
    for (int output = 0; output < kOut; ++output) w.values[output * kIn + feature] = 0;
  }
  std::fill_n(&x.values[5 * kIn], kIn, 3);
  expect_rows_close(run_gemm<kInt8>(x, w), ref::linear(x, w), 3e-2);
}

// Parallel rows and columns produce the largest possible integer accumulators.
void NeverOverflowsOnFiniteInput() {
  for_each_type([](auto type) {
    for (const double size : {0x1p-90, 0x1p-60, 1.0, -1.0, 0x1p60, 0x1.fp127}) {
      for (const int filled : {1, 2, 6, 9, kIn}) {
        Array x({1, 2, kIn}), w({kOut, kIn});
        std::fill_n(x.values.begin(), filled, size);
        for (int i = 0; i < filled; ++i) x.values[kIn + i] = i % 4 == 3 ? -size : size;
        for (int i = 0; i < kOut * kIn; ++i)
          w.values[i] = i % kIn >= filled ? 0 : i / kIn % 2 ? 0x1p-20 : -0x1p-20;
        // Only this close to the largest float do f32 accumulators overflow before their scale is applied.
        if (type == kF32 && size > 1e38 && filled > 1) continue;
        expect_rows_close(run_gemm<type>(x, w), ref::linear(x, w), 10 * tolerance(type));
      }
    }
  });
}

// A row that is a multiple of a column attains the bound on each partial sum, under any rotation.
template <int Inputs>
void check_aligned_int8() {
  constexpr int kCount = 19;
  for (int seed = 0; seed < 60; ++seed) {
    Array w = make_adversarial_operands(seed, 1, Inputs, kCount).second;
    // The rotation turns one weight into a constant segment, and a few weights into patterned segments.
    for (int i = 0; i < kCount * Inputs && seed % 2 == 0; ++i) {
      if (i % Inputs > i / Inputs % 4) w.values[i] = 0;
    }
    Array x({1, kCount, Inputs});
    for (int i = 0; i < kCount * Inputs; ++i) x.values[i] = seed % 3 == 0 ? -w.values[i] : w.values[i];
    const Array expected = ref::linear(x, w);
    Floats3<Inputs> in(x);
    Floats3<kCount> out(expected.dims);
    const auto matrix = packed<Inputs, kCount, kInt8>(w);
    run_partitions(1, get_linear_temporary(kCount, Inputs, kInt8),
                   [&](const Task& task) { linear(task, out.rows(), in.rows(), *matrix); });
    for (int i = 0; i < kCount * kCount; i += kCount + 1)
      ASSERT_NEAR(out.values[i], expected.values[i], 0.03 * std::abs(expected.values[i])) << "seed " << seed;
  }
}

void KeepsInt8AccumulatorsInRange() {
  check_aligned_int8<32>();
  check_aligned_int8<128>();
  check_aligned_int8<kIn>();
}

void KeepsZeroAndNanInTheirRows() {
  for_each_type([](auto type) {
    Array x = random_array({1, 5, kIn}), w = random_array({kOut, kIn});
    std::fill_n(x.values.begin(), kIn, 0);
    std::fill_n(w.values.begin(), kIn, 0);
    x.values[1 * kIn + 700] = NAN;
    x.values[2 * kIn + 1] = -NAN;
    x.values[3 * kIn + kIn - 1] = INFINITY;
    Floats3<kOut> out = run_gemm<type>(x, w);
    for (int i = 0; i < kOut; ++i) {
      EXPECT_EQ(out.rows()[0][i], 0);
      EXPECT_TRUE(std::isnan(out.rows()[1][i]) && std::isnan(out.rows()[2][i]) &&
                  !std::isfinite(out.rows()[3][i]));
      EXPECT_TRUE(std::isfinite(out.rows()[4][i]));
    }
    EXPECT_EQ(out.rows()[4][0], 0);
  });
}

// Two K blocks that overlap by one input, with the residual updated in place.
void FusesNormEpilogueTermsAndActivation() {
  constexpr int kDeep = 2 * kIn - 1;
  const Array x = random_array({1, 19, kDeep}, 3), w = random_array({kOut, kDeep}, 0.03),
              residual = random_array({1, 19, kOut});
  const Array norm_scale = random_array({1, 1, kDeep}), norm_bias = random_array({1, 1, kDeep}),
              bias = random_array({1, 1, kOut});
  const Array sum = ref::add(
      ref::add(ref::linear(ref::normalize(x, Norm::kLayer, norm_scale, norm_bias, 1e-5), w), bias), residual);
  for_each_type([&](auto type) {
    Floats3<kDeep> in(x), norm_scales(norm_scale), norm_biases(norm_bias);
    Floats3<kOut> out(residual), biases(bias);
    const auto matrix = packed<kDeep, kOut, type>(w);
    run_partitions(2, get_linear_temporary(19, kDeep, type), [&](const Task& task) {
      linear<Activation::kGelu>(task, out.rows(),
                                layer_norm(in.rows(), norm_scales.rows(), norm_biases.rows(), 1e-5f), *matrix,
                                biases.rows(), out.rows());
    });
    EXPECT_LT(out.error_from(ref::activate(sum, Activation::kGelu)), tolerance(type));
  });
}

}  // namespace diecast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace diecast {
HWY_BEFORE_TEST(Linear);
HWY_EXPORT_AND_TEST_P(Linear, MatchesFloat64ForAnyRowCount);
HWY_EXPORT_AND_TEST_P(Linear, GivesARowTheSameBitsForAnyPartition);
HWY_EXPORT_AND_TEST_P(Linear, KeepsF32AccurateWithOutliers);
HWY_EXPORT_AND_TEST_P(Linear, KeepsF32AccurateOnPositiveRows);
HWY_EXPORT_AND_TEST_P(Linear, KeepsF32AccurateOnAdversarialOperands);
HWY_EXPORT_AND_TEST_P(Linear, SpreadsInt8Outliers);
HWY_EXPORT_AND_TEST_P(Linear, NeverOverflowsOnFiniteInput);
HWY_EXPORT_AND_TEST_P(Linear, KeepsInt8AccumulatorsInRange);
HWY_EXPORT_AND_TEST_P(Linear, KeepsZeroAndNanInTheirRows);
HWY_EXPORT_AND_TEST_P(Linear, FusesNormEpilogueTermsAndActivation);
}  // namespace diecast
#endif
