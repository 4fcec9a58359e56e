// The kernels without a GEMM.
#include "tests/kernels/support.h"

#define HWY_TARGET_INCLUDE "tests/kernels/token_test.cpp"
#include <hwy/foreach_target.h>
#include <hwy/tests/hwy_gtest.h>

#include "runtime/cpu/kernels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace diecast::HWY_NAMESPACE {

namespace ref = reference;

constexpr int kWidth = 37;
using Tokens = Floats3<kWidth>;

// Within a few roundings of the result or, where that is small, of the argument.
template <Activation kKind>
void check_activation(double max_magnitude, double roundings) {
  Array x({1, 500, kWidth});
  for (std::size_t i = 0; i < x.values.size(); ++i) {
    const double unit = 2 * static_cast<double>(i) / static_cast<double>(x.values.size()) - 1;
    x.values[i] = static_cast<float>(max_magnitude * unit * unit * unit);
  }
  x.values[0] = NAN;
  Tokens in(x), out(x.dims);
  add<kKind>({}, out.rows(), in.rows());
  const Array expected = ref::activate(x, kKind);
  EXPECT_TRUE(std::isnan(out.values[0]));
  for (std::size_t i = 1; i < x.values.size(); ++i) {
    const double size = std::max(std::abs(expected.values[i]),
                                 kKind == Activation::kExp ? 0 : std::min(std::abs(x.values[i]), 1.0));
    ASSERT_NEAR(out.values[i], expected.values[i], roundings * 0x1p-24 * size)
        << static_cast<int>(kKind) << " at " << x.values[i];
  }
}

void ActivationsAreAccurateToF32() {
  check_activation<Activation::kRelu>(10, 0);
  check_activation<Activation::kGelu>(200, 4);
  check_activation<Activation::kGeluTanh>(200, 6);
  check_activation<Activation::kQuickGelu>(200, 6);
  check_activation<Activation::kSilu>(200, 6);
  check_activation<Activation::kTanh>(200, 12);
  check_activation<Activation::kElu>(200, 6);
  check_activation<Activation::kExp>(1, 5);
  check_activation<Activation::kExp>(40, 50);  // rounding the argument already costs 40
}

void NormsRowsFarFromZero() {
  const Array x = ref::add(random_array({1, 21, kWidth}), Array({1}, 8)),
              norm_scale = random_array({1, 1, kWidth}), norm_bias = random_array(norm_scale.dims);
  Tokens in(x), norm_scales(norm_scale), norm_biases(norm_bias), out(x.dims);
  normalize({}, out.rows(), layer_norm(in.rows(), norm_scales.rows(), norm_biases.rows(), 1e-2f));
  EXPECT_LT(out.error_from(ref::normalize(x, Norm::kLayer, norm_scale, norm_bias, 1e-2)), 2e-6);
}

// Constant rows, rows that vary in their last bits, and rows whose first entry is an outlier.
template <int Width>
void check_awkward_norms() {
  constexpr int kRows = 120;
  Array x = random_array({1, kRows, Width});
  const Array levels = random_array({kRows}), norm_scale({1, 1, Width}, 1),
              norm_bias = random_array(norm_scale.dims);
  for (int row = 0; row < kRows; ++row) {
    const int kind = row % 4;
    const double level = levels.values[row] * std::pow(10, kind == 0 ? row / 2 - 22 : row / 8 - 3);
    const double spread = std::array{0.0, 1e-7, 1e-3, 1e-4}[kind];
    for (int i = 0; i < Width; ++i) {
      double& value = x.values[row * Width + i];
      value = static_cast<float>(level * ((kind != 3 || i == 0) + spread * value));
    }
  }
  Floats3<Width> in(x), norm_scales(norm_scale), norm_biases(norm_bias), out(x.dims);
  const auto expect_each_row_near = [&](const Array& expected, double max_abs) {
    for (int row = 0; row < kRows; ++row) {
      if (std::abs(x.values[row * Width]) > max_abs) continue;
      const std::vector<double> actual(out.rows()[row], out.rows()[row] + Width);
      EXPECT_LT(compute_relative_error(actual, slice(expected, 1, row, 1).values), 1e-6) << "row " << row;
    }
  };
  normalize({}, out.rows(), layer_norm(in.rows(), norm_scales.rows(), norm_biases.rows(), 1e-12f));
  expect_each_row_near(ref::normalize(x, Norm::kLayer, norm_scale, norm_bias, 1e-12), INFINITY);
  // RMSNorm does not subtract the mean, so beyond this even a constant row's squares overflow.
  constexpr double kMaxValue = 1e17;
  normalize({}, out.rows(), rms_norm(in.rows(), norm_scales.rows(), 1e-12f));
  expect_each_row_near(ref::normalize(x, Norm::kRms, norm_scale, Array({1}, 0), 1e-12), kMaxValue);
}

void NormsAwkwardRows() {
  check_awkward_norms<kWidth>();
  check_awkward_norms<768>();
}

void NormsRowsThatOverflowToNan() {
  const Array x = random_array({1, 1, kWidth}, 1e25);
  Tokens in(x), ones(Array(x.dims, 1)), out(Array(x.dims, 0));
  normalize({}, out.rows(), layer_norm(in.rows(), ones.rows(), ones.rows(), 1e-5f));
  EXPECT_TRUE(std::isnan(out.values[0]));
  out.values[0] = 0;
  normalize({}, out.rows(), rms_norm(in.rows(), ones.rows(), 1e-5f));
  EXPECT_TRUE(std::isnan(out.values[0]));
}

void PoolsSequences() {
  const Array x = random_array({70, 19, kWidth}), scores = random_array({70, 19, 1}, 50);
  Tokens in(x), out(Dims{1, 19, kWidth});
  Floats3<1> in_scores(scores);
  reduce_mean({}, out.rows(), in.sequences());
  EXPECT_LT(out.error_from(ref::mean(x, 0)), 1e-6);
  softmax_pool({}, out.rows(), in.sequences(), in_scores.sequences());
  EXPECT_LT(out.error_from(ref::sum(ref::multiply(x, ref::softmax(scores, 0)), 0)), 1e-6);
}

void CutsPatches() {
  const Array image = random_array({1, 2L * 9, 34});
  Floats3<34> in(image);
  Floats3<2 * 3 * 17> out(Dims{1, 6, 2L * 3 * 17});
  run_partitions(2, 0, [&](const Task& task) { patches<3, 17>(task, out.rows(), in.rows()); });
  EXPECT_EQ(out.error_from(ref::patches(image, 2, 3, 17)), 0);
}

void EncodesLargeResidueNumbers() {
  const std::int64_t numbers[] = {-3, 4999, 123456};
  Array positions({1, 3, 1});
  std::ranges::copy(numbers, positions.values.begin());
  const Array frequencies = random_array({1, 1, 5});
  Floats3<5> in_frequencies(frequencies);
  Tokens out(Dims{1, 3, kWidth});
  const Rows<1, const std::int64_t> all{numbers, 3, 1}, first{numbers, 1, 0};
  sinusoid<20>({}, out.rows(), all, in_frequencies.rows());
  EXPECT_LT(out.error_from(ref::sinusoid(positions, frequencies, 20, kWidth)), 1e-7);
  Floats3<1> subtract_center(positions.dims);
  separation({}, subtract_center.rows(), first, all);
  EXPECT_LT(subtract_center.error_from(ref::separation(slice(positions, 1, 0, 1), positions)), 1e-7);
}

}  // namespace diecast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace diecast {
HWY_BEFORE_TEST(Token);
HWY_EXPORT_AND_TEST_P(Token, ActivationsAreAccurateToF32);
HWY_EXPORT_AND_TEST_P(Token, NormsRowsFarFromZero);
HWY_EXPORT_AND_TEST_P(Token, NormsAwkwardRows);
HWY_EXPORT_AND_TEST_P(Token, NormsRowsThatOverflowToNan);
HWY_EXPORT_AND_TEST_P(Token, PoolsSequences);
HWY_EXPORT_AND_TEST_P(Token, CutsPatches);
HWY_EXPORT_AND_TEST_P(Token, EncodesLargeResidueNumbers);
}  // namespace diecast
#endif
