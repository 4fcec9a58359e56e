// The options of kernels, which every back end shares.
#ifndef DIECAST_OPS_H
#define DIECAST_OPS_H

#include "tensor.h"

namespace DIECAST_NAMESPACE {

enum class Activation { kNone, kRelu, kGelu, kGeluTanh, kQuickGelu, kSilu, kTanh, kExp, kElu };

enum class Reduction { kSum, kMean };

// The meaning of the scores of given_attention().
enum class Given { kLogits, kProbabilities };

// How a token's features are normalized.
enum class Norm { kLayer, kRms };

// A Performer's feature map. The first three are activation(P x) + kKernelFloor.
enum class Features { kRelu, kGelu, kExp, kSoftmax, kNoProjection };

inline constexpr float kKernelFloor = 1e-3f;
inline constexpr float kSoftmaxKernelFloor = 1e-4f;

// The other feature maps first need a maximum over all keys, so they cannot process a sequence in chunks.
constexpr bool is_pointwise(Features features) {
  return features != Features::kSoftmax && features != Features::kNoProjection;
}

// Rows that are normalized as they are read. In attention, each head is normalized separately, with a shared
// scale and bias.
template <class In, Norm kKind>
struct Normed {
  static constexpr int kWidth = In::kWidth;
  In rows;
  const float* norm_scale;
  const float* norm_bias;  // null in an RMSNorm
  float epsilon;
};

template <class In, class Vector>
constexpr Normed<In, Norm::kLayer> layer_norm(In rows, Vector norm_scale, Vector norm_bias, float epsilon) {
  return {rows, norm_scale.data, norm_bias.data, epsilon};
}

template <class In, class Vector>
constexpr Normed<In, Norm::kRms> rms_norm(In rows, Vector norm_scale, float epsilon) {
  return {rows, norm_scale.data, nullptr, epsilon};
}

// Queries or keys with rotary positions: each pair of adjacent features in a head is rotated by an angle.
template <class In, class Angles>
struct Rotary {
  static constexpr int kWidth = In::kWidth;
  In rows;
  Angles angles;  // for each token, the sine and the cosine of each pair
};

template <class In, class Angles>
constexpr Rotary<In, Angles> rotary(In rows, Angles angles) {
  return {rows, angles};
}

// The rows in memory that a Normed or a Rotary wraps.
template <class In>
constexpr auto get_stored_rows(In in) {
  if constexpr (requires { in.rows; }) {
    return get_stored_rows(in.rows);
  } else {
    return in;
  }
}

// One head of some rows, with the same adapters.
template <int HeadWidth, int Width, class T>
constexpr Rows<HeadWidth, T> get_head(Rows<Width, T> rows, int head) {
  return {rows.data + head * HeadWidth, rows.count, rows.stride};
}
template <int HeadWidth, class In, Norm kKind>
constexpr auto get_head(Normed<In, kKind> in, int head) {
  const auto rows = get_head<HeadWidth>(in.rows, head);
  return Normed<std::remove_const_t<decltype(rows)>, kKind>{rows, in.norm_scale, in.norm_bias, in.epsilon};
}
template <int HeadWidth, class In, class Angles>
constexpr auto get_head(Rotary<In, Angles> in, int head) {
  return rotary(get_head<HeadWidth>(in.rows, head), in.angles);
}

// kCausal hides from each query the keys that come after it.
enum class Mask { kNone, kCausal };

// The table entries of RelativePositions for each head.
constexpr long long count_relative_entries(long long height, long long width, long long leading) {
  return (2 * height - 1) * (2 * width - 1) + (leading > 0 ? 3 : 0);
}

// A bias on attention's scores, for `Leading` tokens and then a grid of them. A head has an entry for each
// offset from a key to a query, row by row. Three more are for a leading query, a leading key, and both.
template <int Height, int Width, int Leading>
struct RelativePositions {
  static constexpr int kGridWidth = Width, kLeading = Leading;
  static constexpr int kOffsets = count_relative_entries(Height, Width, 0);
  static constexpr int kEntries = count_relative_entries(Height, Width, Leading);
  const float* table;

  constexpr const float* get_head(int head) const { return table + head * kEntries; }

  // Of a token in the grid. The entry for two such tokens is the middle entry, plus the query's offset, minus
  // the key's.
  static constexpr int get_offset(int token) {
    const int cell = token - Leading;
    return cell / Width * (2 * Width - 1) + cell % Width;
  }

  static constexpr int entry(int query, int key) {
    if (query < Leading) return kOffsets + (key < Leading ? 2 : 0);
    if (key < Leading) return kOffsets + 1;
    return kOffsets / 2 + get_offset(query) - get_offset(key);
  }
};

template <int Height, int Width, int Leading, class Vector>
constexpr RelativePositions<Height, Width, Leading> relative_positions(Vector table) {
  return {table.data};
}

// The bias argument of attention without a bias.
struct NoBias {};

// f32 weights in row-major order, as stored in the weights file.
template <int Width, int... Extents>
struct alignas(64) Table {
  float values[(static_cast<std::size_t>(Width) * ... * Extents)];

  constexpr auto operator()(auto... indices) const { return tensor<Width>(values, Extents...)(indices...); }
};

}  // namespace DIECAST_NAMESPACE

#endif
