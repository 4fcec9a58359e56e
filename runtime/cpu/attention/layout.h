// The packed weight layouts and the scratch sizes of the attention kernels. The compiler reads them from
// here.
#pragma once

#include "../gemm/layout.h"

namespace DIECAST_NAMESPACE {

inline constexpr int kMaxQueryTile = 48;  // the maximum size of a query tile
// From this many keys on, softmax is online and V is copied to contiguous memory.
inline constexpr int kMinOnlineSoftmaxKeys = 320;

// Quantizing a head pays only if this many queries read it.
inline constexpr int kMinInt16AttentionTokens = 96;
// The keys that int16 attention accumulates in int32 at a time. The sizes below are in units of 4 bytes.
inline constexpr int kKeyBlock = 128;
struct Int16AttentionBuffers {
  std::size_t keys, values, columns, value_rows, queries, transposed, weights, maxima;

  constexpr Int16AttentionBuffers(int key_count, int head_width)
      : keys(get_linear_temporary(key_count, head_width, Operand::kInt16) / 4),
        values(std::size_t{1} * ceil_div(key_count, 2) * round_up(head_width, kNr)),
        columns((std::size_t{2} + ceil_div(key_count, kKeyBlock)) * round_up(head_width, kNr)),
        value_rows(std::size_t{3} * round_up(key_count, kNr)),
        queries(get_linear_temporary(kMaxQueryTile, head_width, Operand::kInt16) / 4),
        transposed(std::size_t{kMaxQueryTile} * round_up(ceil_div(head_width, 2), kNr)),
        weights(std::size_t{kMaxQueryTile} * kKeyBlock / 2),
        maxima(std::size_t{kMaxQueryTile} * ceil_div(key_count, kKeyBlock)) {}

  constexpr std::size_t bytes() const {
    return 4 * (keys + values + columns + value_rows + queries + transposed + weights + maxima);
  }
};

// The scratch of every softmax attention kernel. The regions follow one another in the order of their
// offsets.
struct AttentionScratch {
  // Where a kernel keeps its own copy of a head's values, at offset zero.
  enum class Values { kNone, kContiguous, kInt16 };

  int key_count, head_width;
  Values values = Values::kNone;
  int bias_entries = 0;                  // of one head's relative positions
  bool stages_queries_and_keys = false;  // for a norm or a rotation

  // A query tile: its transposed queries or results, and then its scores.
  constexpr std::size_t get_tile_offset() const {
    const std::size_t contiguous =
        values != Values::kNone && key_count >= kMinOnlineSoftmaxKeys ? key_count * get_row_bytes() : 0;
    // The int16 kernel runs in f32 on some CPUs.
    return values == Values::kInt16
               ? std::max(Int16AttentionBuffers(key_count, head_width).bytes(), contiguous)
               : contiguous;
  }
  constexpr std::size_t get_bias_offset() const {
    return get_tile_offset() + kMaxQueryTile * (get_row_bytes() + sizeof(float) * key_count);
  }
  // The bias has a vector of padding on each side, so that kernels can move whole vectors.
  constexpr std::size_t get_staged_queries_offset() const {
    return get_bias_offset() +
           (bias_entries > 0 ? sizeof(float) * (round_up(bias_entries, kNr) + 2 * kNr) : 0);
  }
  constexpr std::size_t get_staged_keys_offset() const {
    return get_staged_queries_offset() + (stages_queries_and_keys ? kMaxQueryTile * get_row_bytes() : 0);
  }
  constexpr std::size_t bytes() const {
    return get_staged_keys_offset() + (stages_queries_and_keys ? key_count * get_row_bytes() : 0);
  }

 private:
  constexpr std::size_t get_row_bytes() const { return sizeof(float) * round_up(head_width, kNr); }
};

// A Performer's projection matrix, transposed, and zero-padded to a multiple of kNr features.
template <int HeadWidth, int Count>
struct alignas(64) Projection {
  static constexpr int kCount = Count, kPadded = round_up(Count, kNr);
  float values[HeadWidth][kPadded];
};

// The same in int16, for ReLU features. A feature is the high half of a dot product, in units of `scale`
// times the token's quantization step.
template <int HeadWidth, int Count>
struct alignas(64) Int16Projection {
  static constexpr int kPadded = round_up(Count, 2 * kNr);
  KGroup k_groups[ceil_div(HeadWidth, 2)][kPadded];
  float scale;
};

// The maximum row norm of an Int16Projection. A token's norm is below twice that, so no dot product
// overflows.
inline constexpr float kInt16ProjectionNorm = 32500;
// Beyond this, the quantization error of a context becomes significant.
inline constexpr int kMaxInt16ProjectionExtent = 128;
constexpr bool fits_int16_projection(int head_width, int features) {
  return std::max(head_width, features) <= kMaxInt16ProjectionExtent;
}

// One head's context: Σ v·φ(k) and Σ φ(k) with features along the rows, then the first transposed,
// then three rows for int16's scales and sums.
constexpr int get_context_floats(int head_width, int features) {
  return round_up(features, 2 * kNr) * (head_width + 1 + round_up(head_width, kNr)) +
         3 * round_up(head_width + 1, kNr);
}

constexpr std::size_t get_performer_temporary(int head_width, int features) {
  return std::size_t{4} * (kMaxQueryTile + 1) * (round_up(features, kNr) + round_up(head_width + 1, kNr));
}

}  // namespace DIECAST_NAMESPACE
