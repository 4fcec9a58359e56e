// Seeded Performer projections.
#include <gtest/gtest.h>

#include <cmath>

#include "compiler/reference/math.h"
#include "compiler/weights/seeded.h"

namespace diecast {
namespace {

namespace ref = reference;

constexpr int64_t kWidth = 16;

TEST(Projection, IsOrthogonalWithinEachBlock) {
  for (const bool uniform_q : {false, true}) {
    const Array p = make_orthogonal_projection(40, kWidth, true, uniform_q, 1), dots = ref::linear(p, p);
    for (int i = 0; i < 40; ++i) {
      for (int j = 0; j < 40; ++j) {
        const double dot = dots.values[i * 40 + j];
        EXPECT_TRUE(i / kWidth == j / kWidth ? std::abs(dot - (i == j) * kWidth) < 1e-5 : dot != 0)
            << i << ", " << j;
      }
    }
  }
}

// Squared norms of Gaussian vectors have mean d and variance 2d.
TEST(Projection, HasGaussianRowNormsUnlessTheyAreEqual) {
  const Array p = make_orthogonal_projection(4000, kWidth, false, false, 2);
  const Array deviations = ref::add(ref::sum(ref::multiply(p, p), 1), Array({1}, -kWidth));
  EXPECT_NEAR(ref::mean(deviations, 0).values[0], 0, 0.3);
  EXPECT_NEAR(ref::mean(ref::multiply(deviations, deviations), 0).values[0], 2 * kWidth, 3);
}

// Householder's QR gives every block's first row a first element of one sign, unless R's signs are folded in.
TEST(Projection, IsUniformOnlyWithRsSigns) {
  const auto positive = [](bool uniform_q) {
    const Array p = make_orthogonal_projection(200 * kWidth, kWidth, true, uniform_q, 3);
    return llvm::count_if(llvm::seq(200), [&](int block) { return p.values[block * kWidth * kWidth] > 0; });
  };
  EXPECT_EQ(positive(false) % 200, 0);
  EXPECT_NEAR(static_cast<double>(positive(true)), 100, 25);
}

TEST(Projection, BringsSoftmaxFeaturesNearerToExactAttentionAsItGrows) {
  const auto tokens = [](uint64_t seed) {
    Array x = ref::multiply(make_orthogonal_projection(48, kWidth, false, true, seed), Array({1}, 0.4));
    x.dims = {1, 48, kWidth};
    return x;
  };
  const Array q = tokens(4), k = tokens(5), v = ref::add(k, tokens(6));
  const Array exact = ref::attention(q, k, v, {1, 1}, {0.25});
  double last = INFINITY;
  for (const int features : {16, 256, 4096, 65536}) {
    const Array projection =
        ref::multiply(make_orthogonal_projection(features, kWidth, false, true, 7), Array({1}, 0.5));
    const Array sums = ref::performer_context(k, v, projection, {1, 1}, Features::kSoftmax);
    const double error = compute_relative_error(
        ref::performer_read(q, sums, projection, {1, 1}, Features::kSoftmax).values, exact.values);
    EXPECT_LT(error, last / 1.5) << features;
    last = error;
  }
  EXPECT_LT(last, 0.05);
}

}  // namespace
}  // namespace diecast
