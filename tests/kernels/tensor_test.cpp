#include "runtime/tensor.h"

#include <gtest/gtest.h>

namespace diecast {
namespace {

TEST(Tensor, IndexesItsColumnsAsItself) {
  float values[3][5][12] = {};
  const auto view = tensor<12>(&values[0][0][0], 3, 5).columns<4, 6>();
  static_assert(decltype(view(0, 0))::kWidth == 6);
  EXPECT_EQ(view(2, Range{1, 3})[2], &values[2][3][4]);
  EXPECT_EQ(view(Range{1, 2}, 4)[1], &values[2][4][4]);
  EXPECT_EQ(view(Across{{1, 2}}, Range{2, 3})[1][2], &values[2][4][4]);
  EXPECT_EQ(view.flat({6, 9})[5], &values[2][1][4]);

  const auto narrower = view.columns<1, 2>();
  EXPECT_EQ(narrower(1, Range{0, 5})[3], &values[1][3][5]);
}

}  // namespace
}  // namespace diecast
