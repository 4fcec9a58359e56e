// The kernels that take a full feature map, and those of an instance norm.
#include "compiler/reference/feature_maps.h"
#include "tests/kernels/support.h"

#define HWY_TARGET_INCLUDE "tests/kernels/feature_map_test.cpp"
#include <hwy/foreach_target.h>
#include <hwy/tests/hwy_gtest.h>

#include "runtime/cpu/kernels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace diecast::HWY_NAMESPACE {

namespace ref = reference;

template <int Dilation, Operand Type>
void check_convolution(int sequences, int rows, double tolerance) {
  constexpr int kInputs = 33, kOutputs = 18;
  const Array x = random_array({sequences, rows, kInputs}), weights = random_array({kOutputs, 9 * kInputs});
  const auto filter = std::make_unique<ConvolutionFilter<kInputs, kOutputs, Type>>();
  pack_filter(weights.values, kInputs, Type, filter.get());
  Floats3<kInputs> in(x);
  Floats3<kOutputs> out(Dims{sequences, rows, kOutputs});
  run_partitions(
      3, get_convolution_buffers(kInputs, kOutputs) + get_linear_temporary(kSquares, kInputs, Type),
      [&](const Task& task) { convolution<Dilation>(task, out.sequences(), in.sequences(), *filter); });
  EXPECT_LT(out.error_from(ref::convolution(x, weights, Dilation)), tolerance) << sequences << " by " << rows;
}

void ConvolvesAnySize() {
  for (const auto& [sequences, rows] : {std::pair(1, 1), {1, 6}, {7, 2}, {35, 31}}) {
    check_convolution<1, Operand::kF32>(sequences, rows, 2e-6);
    check_convolution<4, Operand::kF32>(sequences, rows, 2e-6);
  }
  check_convolution<1, Operand::kInt16>(9, 10, 1e-3);
}

constexpr int kProjected = 19;

template <int kLeft, int kRight>
void check_outer_product(const Array& left, const Array& right, const Array& norm_scale, const Array& weights,
                         const auto& matrix, Operand type) {
  const Array bias = random_array({1, 1, kProjected}), norm_bias(norm_scale.dims, 0.5);
  Floats3<kLeft> lefts(left);
  Floats3<kRight> rights(right);
  Floats3<kLeft * kRight> norm_scales(norm_scale), norm_biases(norm_bias);
  Floats3<kProjected> biases(bias), out(Dims{left.dims[1], left.dims[1], kProjected});
  const OuterProductBuffers buffers(kLeft, kRight, kProjected);
  run_partitions(
      3, buffers.bytes() + get_linear_temporary(buffers.kPairs, kLeft * kRight, type), [&](const Task& task) {
        outer_product<Reduction::kMean>(task, out.sequences(), lefts.sequences(), rights.sequences(), matrix,
                                        biases.rows(), norm_scales.rows(), norm_biases.rows(), 1e-2f);
      });
  const Array normed = ref::normalize(ref::outer_product(left, right, Reduction::kMean), Norm::kLayer,
                                      norm_scale, norm_bias, 1e-2);
  EXPECT_LT(out.error_from(ref::add(ref::linear(normed, weights), bias)), type == Operand::kF32 ? 2e-6 : 1e-3)
      << left.dims[0] << " by " << left.dims[1];
}

template <int kSide, Operand Type>
void check_symmetric_outer_product(int sequences, int rows) {
  constexpr int kProducts = kSide * kSide;
  const Array x = random_array({sequences, rows, kSide}), weights = random_array({kProjected, kProducts});
  const auto matrix = std::make_unique<SymmetricMatrix<kSide, kProjected, Type>>();
  EXPECT_EQ(sizeof(*matrix), get_symmetric_matrix_bytes(kSide, kProjected, Type));
  pack_symmetric_matrix(weights.values, kSide, Type, matrix.get());
  check_outer_product<kSide, kSide>(x, x, Array({1, 1, kProducts}, 2), weights, *matrix, Type);
}

void SumsOuterProducts() {
  // An even and an odd number of squares per side, and more sequences than one K block.
  for (const auto& [sequences, rows] : {std::pair(1, 1), {3, 13}, {131, 17}}) {
    const Array weights = random_array({kProjected, 90});
    check_outer_product<5, 18>(random_array({sequences, rows, 5}), random_array({sequences, rows, 18}),
                               random_array({1, 1, 90}), weights,
                               *packed<90, kProjected, Operand::kF32>(weights), Operand::kF32);
    check_symmetric_outer_product<17, Operand::kF32>(sequences, rows);
    check_symmetric_outer_product<16, Operand::kInt16>(sequences, rows);
  }
}

void AttendsThroughPairs() {
  constexpr int kHeads = 3, kHead = 7, kSequences = 4, kRows = 51;
  const Dims dims = {kSequences, kRows, kHeads * kHead};
  const Array q = random_array(dims), k = random_array(dims), v = random_array(dims);
  Floats3<kHeads * kHead> qs(q), ks(k), vs(v), out(dims);
  Floats3<kHeads> map(Dims{kRows, kRows, kHeads});
  const auto run = [](auto kernel) { run_partitions(2, AttentionScratch{kRows, kHead}.bytes(), kernel); };

  run([&](const Task& task) {
    tied_map<Tie::kWeighted>(task, map.sequences(), qs.sequences(), ks.sequences(), 0.2f);
  });
  const Array probabilities = ref::tied_map(q, k, kHeads, 0.2);
  EXPECT_LT(map.error_from(probabilities), 1e-6);
  run([&](const Task& task) {
    given_attention<Given::kProbabilities>(task, out.sequences(), map.sequences(), vs.sequences());
  });
  EXPECT_LT(out.error_from(ref::given_attention(probabilities, v, Given::kProbabilities)), 1e-6);

  const Array logits = random_array(map.dims, 100);
  Floats3<kHeads> given(logits);
  run([&](const Task& task) {
    given_attention<Given::kLogits>(task, out.sequences(), given.sequences(), vs.sequences());
  });
  EXPECT_LT(out.error_from(ref::given_attention(logits, v, Given::kLogits)), 1e-5);
}

// Far from zero, where a sum of squares would lose the variance.
void ComputesMoments() {
  constexpr int kWidth = 21, kSequences = 5;
  const Array x = ref::add(random_array({kSequences, 150, kWidth}), Array({1}, 100));
  Floats3<kWidth> in(x);
  Floats3<2 * kWidth> sequence_moments(Dims{1, kSequences, 2 * kWidth}),
      merged_moments(Dims{1, 1, 2 * kWidth});
  for (int sequence = 0; sequence < kSequences; ++sequence)
    moments({}, sequence_moments.rows()({sequence, 1}), in.sequences()[sequence]);
  merge_moments({}, merged_moments.rows(), sequence_moments.rows());
  const Array expected = ref::merge_moments(ref::moments(x, 1), 0);
  for (int i = 0; i < 2 * kWidth; ++i)
    EXPECT_NEAR(merged_moments.values[i], expected.values[i], 1e-5 * expected.values[i]);
}

}  // namespace diecast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace diecast {
HWY_BEFORE_TEST(FeatureMap);
HWY_EXPORT_AND_TEST_P(FeatureMap, ConvolvesAnySize);
HWY_EXPORT_AND_TEST_P(FeatureMap, SumsOuterProducts);
HWY_EXPORT_AND_TEST_P(FeatureMap, AttendsThroughPairs);
HWY_EXPORT_AND_TEST_P(FeatureMap, ComputesMoments);
}  // namespace diecast
#endif
