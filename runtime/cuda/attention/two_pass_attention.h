// Two-pass attention, for heads too wide for registers and for attention maps. The first pass computes the
// softmax statistics and the second recomputes the scores, so no score matrix is stored. MMA operands have
// the element type of the queries.
#pragma once

#include "../softmax.h"

namespace DIECAST_NAMESPACE::cuda {

inline constexpr int kKeyTiles = 4;

using KeyTiles = Tile<float>[kKeyTiles];

// Calls use(probabilities, first_key) for each key block. `q` and `k` cover only `head`.
template <class Queries, class Keys, class Scores, class Use>
DIECAST_DEVICE void for_each_probability_block(Queries q, Keys k, int head, int first, const Scores& scoring,
                                               Use use) {
  using T = Element<Queries>;
  const int keys = get_stored_rows(k).count;
  OnlineSoftmax softmax;
  DIECAST_UNROLL_UP_TO(1)
  for (int pass = 0; pass < 2; ++pass) {
    for (int key = 0; key < keys; key += kKeyTiles * kTile) {
      KeyTiles scores = {};
      DIECAST_UNROLL_UP_TO(1)
      for (int d = 0; d < count_tiles(Queries::kWidth); ++d) {
        const Tile<T> queries = load_head_tile<T>(q, first, d);
        DIECAST_UNROLL
        for (int j = 0; j < kKeyTiles; ++j) {
          if (key + j * kTile < keys)
            multiply_add(scores[j], queries, load_head_tile<T>(k, key + j * kTile, d));
        }
      }
      scoring.apply(scores, head, first, key);
      if (pass == 0) {
        softmax.update</*kIsPartial=*/true>(scores, scoring.softmax_scale(), keys - key);
      } else {
        DIECAST_UNROLL
        for (int j = 0; j < kKeyTiles; ++j)
          softmax.normalize(scores[j], scoring.softmax_scale(), keys - key - j * kTile);
        use(scores, key);
      }
    }
  }
}

// The views cover only `head`. Accumulates in `out`.
template <class Out, class Queries, class Keys, class Values, class Scores>
DIECAST_DEVICE void attend_in_two_passes(Out out, Queries q, Keys k, Values v, const Scores& scoring,
                                         int head, int first) {
  using T = Element<Queries>;
  if (first >= out.count) return;
  for_each_probability_block(q, k, head, first, scoring, [&](const KeyTiles& probabilities, int key) {
    DIECAST_UNROLL_UP_TO(1)
    for (int d = 0; d < count_tiles(Out::kWidth); ++d) {
      Tile<float> accumulator = key == 0 ? Tile<float>{} : load_tile(out, first, d);
      DIECAST_UNROLL
      for (int j = 0; j < kKeyTiles; ++j) {
        if (key + j * kTile < v.count)
          multiply_add(accumulator, convert<T>(probabilities[j]),
                       transpose_tile(load_tile<T>(v, key + j * kTile, d)));
      }
      store_tiles({accumulator}, out, first, d);
    }
  });
}

// Writes the attention probabilities. `out` is [head · query, key].
template <int Heads, Mask kMask = Mask::kNone, class Queries, class K, class ScoreBias, int Keys, class T>
DIECAST_DEVICE void attention_map(const Task& task, Rows<Keys, T> out, Queries q, K k, ScoreBias bias,
                                  float scale) {
  const int queries = get_stored_rows(q).count;
  const Scoring<kMask, ScoreBias> scoring{scale, bias, Keys};
  for_each_query_block(task, Heads, queries, [&](int head, int first) {
    if (first >= queries) return;
    const auto store_probabilities = [&](KeyTiles& probabilities, int first_key) {
      DIECAST_UNROLL
      for (int j = 0; j < kKeyTiles; ++j) {
        for_each_element(probabilities[j], [&](int half, int i, float x) {
          const int query = first + get_tile_row(half), key = first_key + j * kTile + get_rhs_row(i);
          if (query < queries && key < Keys) write(out[head * queries + query] + key, from_float<T>(x));
        });
      }
    };
    constexpr int kHead = Queries::kWidth / Heads;
    for_each_probability_block(get_head<kHead>(q, head), get_head<kHead>(k, head), head, first, scoring,
                               store_probabilities);
  });
  __syncthreads();
}

template <int Heads, Mask kMask = Mask::kNone, class Queries, class K, int Keys, class T>
DIECAST_DEVICE void attention_map(const Task& task, Rows<Keys, T> out, Queries q, K k, float scale) {
  attention_map<Heads, kMask>(task, out, q, k, NoBias(), scale);
}

}  // namespace DIECAST_NAMESPACE::cuda
