#include "compiler/reference/feature_maps.h"

#include <algorithm>

namespace diecast::reference {

namespace {

Array reshape_array(Array x, Dims dims) {
  x.dims = std::move(dims);
  return x;
}

Array slice_head(const Array& x, std::int64_t heads, std::int64_t head) {
  return slice(x, 2, x.width() / heads * head, x.width() / heads);
}

// Concatenates the results for heads 0, 1, ... along the feature axis.
Array join_heads(std::int64_t heads, auto compute_head) {
  std::vector<Array> results;
  std::vector<const Array*> parts;
  for (std::int64_t head = 0; head < heads; ++head) results.push_back(compute_head(head));
  for (const Array& result : results) parts.push_back(&result);
  return concat(parts, 2);
}

}  // namespace

Array convolution(const Array& x, const Array& filter, std::int64_t dilation) {
  const std::int64_t sequences = x.dims[0], rows = x.dims[1], width = x.width();
  Array neighborhoods({sequences, rows, 9 * width});
  for (std::int64_t token = 0; token < sequences * rows; ++token) {
    for (std::int64_t tap = 0; tap < 9; ++tap) {
      const std::int64_t sequence = token / rows + (tap / 3 - 1) * dilation;
      const std::int64_t row = token % rows + (tap % 3 - 1) * dilation;
      if (sequence < 0 || sequence >= sequences || row < 0 || row >= rows) continue;
      std::copy_n(&x.values[(sequence * rows + row) * width], width,
                  &neighborhoods.values[(token * 9 + tap) * width]);
    }
  }
  return linear(neighborhoods, filter);
}

Array outer_product(const Array& left, const Array& right, Reduction reduction) {
  const std::int64_t sequences = left.dims[0], rows = left.dims[1];
  const auto by_column = [&](const Array& x) {
    return reshape_array(permute(x, Dims{1, 2, 0}), {rows * x.width(), sequences});
  };
  const Array outer_sums =
      reshape_array(linear(by_column(left), by_column(right)), {rows, left.width(), rows, right.width()});
  const Array pairs =
      reshape_array(permute(outer_sums, Dims{0, 2, 1, 3}), {rows, rows, left.width() * right.width()});
  return multiply(pairs, Array({1}, reduction == Reduction::kMean ? 1 / static_cast<double>(sequences) : 1));
}

Array tied_map(const Array& q, const Array& k, std::int64_t heads, double scale) {
  const std::int64_t rows = q.dims[1];
  return join_heads(heads, [&](std::int64_t head) {
    const auto by_row = [&](const Array& x) {
      return reshape_array(permute(slice_head(x, heads, head), Dims{1, 0, 2}),
                           {rows, x.dims[0] * x.width() / heads});
    };
    const Array scores = multiply(linear(by_row(q), by_row(k)), Array({1}, scale));
    return reshape_array(softmax(scores, 1), {rows, rows, 1});
  });
}

Array given_attention(const Array& scores, const Array& v, Given given) {
  const std::int64_t heads = scores.width(), rows = v.dims[1];
  const Array probabilities = given == Given::kLogits ? softmax(scores, 1) : scores;
  return join_heads(heads, [&](std::int64_t head) {
    const Array by_feature = permute(slice_head(v, heads, head), Dims{0, 2, 1});
    return permute(linear(by_feature, reshape_array(slice_head(probabilities, heads, head), {rows, rows})),
                   Dims{0, 2, 1});
  });
}

}  // namespace diecast::reference
