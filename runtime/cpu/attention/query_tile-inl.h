// The micro-kernels of softmax attention, for one tile of queries. Each lane is a query, so the softmax needs
// no cross-lane reduction, K and V need no transpose, and any head width fills the vectors.
namespace DIECAST_NAMESPACE::HWY_NAMESPACE {

inline constexpr int kQueryVectors = 3;

// The two transposes take the tile's width at run time, so that all tile widths share their code.

// Writes scale · qᵀ, which has a row of `width` queries for each feature. The last query fills the spare
// lanes.
template <int HeadWidth>
DIECAST_KERNEL void transpose_queries(float* out, int width, Rows<HeadWidth, const float> q, float scale) {
  for (int first = 0; first < width; first += kLanes) {
    for_vectors<HeadWidth, /*Unroll=*/1>([&](int d, auto n) {
      transpose([&](int i) { return load(q[std::min(first + i, q.count - 1)] + d, n); },
                [&](int i, Vec x) { store(hn::Mul(x, splat(scale)), out + (d + i) * width + first); });
    });
  }
}

// The inverse layout change, for the results. `scales` has a vector for each kLanes queries.
template <int HeadWidth>
DIECAST_KERNEL void transpose_results(Rows<HeadWidth> out, const float* results, int width,
                                      const Vec* scales) {
  for (int first = 0; first < width; first += kLanes) {
    const Vec scale = scales[first / kLanes];
    for_vectors<HeadWidth, /*Unroll=*/1>([&](int d, auto n) {
      transpose(
          [&](int i) { return i < n ? hn::Mul(load(results + (d + i) * width + first), scale) : zeros(); },
          [&](int i, Vec x) {
            if (first + i < out.count) store(x, out[first + i] + d, n);
          });
    });
  }
}

// The scores of up to V vectors of queries against all keys, in the tile region of an AttentionScratch.
template <int HeadWidth, int V>
class QueryTile {
 public:
  using Head = Rows<HeadWidth, const float>;
  static constexpr int kOnlineKeyBlock = 64;
  // attend_online() keeps its output accumulators in the score rows after the first key block.
  static constexpr int kMinOnlineKeys = std::max(kMinOnlineSoftmaxKeys, kOnlineKeyBlock + HeadWidth);

  QueryTile(float* memory, int keys)
      : transposed_(memory), scores_(memory + round_up(HeadWidth, kNr) * kWidth), keys_(keys) {}

  // [keys, queries]
  Rows<V * kLanes> scores() const { return {scores_, keys_, kWidth}; }

  // Scores are base-2 logits. With kAdd, they are added to the existing scores. Prefetches `next`.
  template <bool kAdd>
  void score(Head q, Head k, float scale, Head next) {
    transpose_queries(transposed_, kWidth, q, scale * kLog2E);
    score_keys<kAdd>(k, {0, keys_}, next);
  }

  // Replaces the scores with their exponentials. The division by their sum is deferred to the output.
  void softmax() {
    exponentiate(keys_);
    for (int v = 0; v < V; ++v) reciprocals_[v] = hn::Div(splat(1), row_sums_[v]);
  }

  // Writes probabilities · values, and prefetches any `next` values.
  void apply_to_values(Head values, Rows<HeadWidth> out, std::same_as<Head> auto... next) const {
    multiply_values(transposed_, /*decays=*/nullptr, values({0, keys_}), next...);
    transpose_results(out, transposed_, kWidth, reciprocals_);
  }

  // Online softmax: score(), softmax() and apply_to_values() for one key block at a time, so that a long
  // sequence's scores stay in cache. The accumulators are rescaled whenever a block raises the maximum.
  DIECAST_KERNEL void attend_online(Head q, Head k, Head values, float scale, Rows<HeadWidth> out) {
    transpose_queries(transposed_, kWidth, q, scale * kLog2E);
    float* const results = at(scores_, kOnlineKeyBlock, 0);
    std::fill_n(results, HeadWidth * kWidth, 0.0f);
    Vec running_max[V], totals[V], decays[V];
    std::fill_n(running_max, V, splat(kLowest));
    std::fill_n(totals, V, zeros());
    for (const Range block : Chunks({0, keys_}, kOnlineKeyBlock)) {
      score_keys<false>(k, block, values);
      for (int v = 0; v < V; ++v) {
        maxima_[v] = hn::Max(maxima_[v], running_max[v]);
        decays[v] = exp2_of_negative(hn::Sub(running_max[v], maxima_[v]));
        running_max[v] = maxima_[v];
      }
      exponentiate(block.count);
      for (int v = 0; v < V; ++v) totals[v] = hn::MulAdd(totals[v], decays[v], row_sums_[v]);
      multiply_values(results, decays, values(block));
    }
    for (int v = 0; v < V; ++v) reciprocals_[v] = hn::Div(splat(1), totals[v]);
    transpose_results(out, results, kWidth, reciprocals_);
  }

  // Calls visit(query, key, probability) for the first `queries`.
  void for_probabilities(int queries, auto visit) const {
    for (int query = 0; query < queries; ++query) {
      const float reciprocal = Lanes(reciprocals_[query / kLanes]).values[query % kLanes];
      for (int key = 0; key < keys_; ++key) visit(query, key, at(scores_, key, 0)[query] * reciprocal);
    }
  }

  // Replaces score() and softmax(): reads score(query, key) for the first `queries`.
  template <Given kGiven>
  void load_scores(int queries, auto score) {
    for (int query = 0; query < kWidth; ++query) {
      for (int key = 0; key < keys_; ++key)
        at(scores_, key, 0)[query] =
            score(std::min(query, queries - 1), key) * (kGiven == Given::kLogits ? kLog2E : 1);
    }
    std::fill_n(reciprocals_, V, splat(1));
    if constexpr (kGiven == Given::kLogits) {
      for (int v = 0; v < V; ++v) {
        maxima_[v] = splat(kLowest);
        for (int key = 0; key < keys_; ++key) maxima_[v] = hn::Max(maxima_[v], load(at(scores_, key, v)));
      }
      softmax();
    }
  }

 private:
  static constexpr int kWidth = V * kLanes,
                       kRows = std::min(kRegisters == 32 ? 8 : 4, get_max_tile_rows(V) + 1);

  static HWY_INLINE float* at(float* rows, int row, int v) {
    return rows + std::ptrdiff_t{row} * kWidth + v * kLanes;
  }

  // Writes the first rows of scores, and maxima_, for one key block. Prefetches the same block of `next`.
  template <bool kAdd>
  DIECAST_KERNEL void score_keys(Head k, Range block, Head next) {
    float *const queries = transposed_, *const scores = scores_;
    Vec maxima[V];
    for (Vec& max_value : maxima) max_value = splat(kLowest);
    const auto score_tile = [&](int row, auto count) {
      const int first = block.first + row;
      Tile<count, V> tile;
      prefetch(k({first + count, std::min<int>(count, keys_ - first - count)}));
      prefetch(next({first, count}));
      if constexpr (kAdd) tile.each([&](int r, int v, Vec& sum) { sum = load(at(scores, row + r, v)); });
      tile.run_k_loop(
          HeadWidth, [&](int r, int d) { return splat(k[first + r][d]); },
          [&](int d, int v) { return load(at(queries, d, v)); });
      tile.each([&](int r, int v, Vec sum) {
        store(sum, at(scores, row + r, v));
        maxima[v] = hn::Max(maxima[v], sum);
      });
    };
    if constexpr (kAdd) {
      for_tiles<kRows>(block.count, score_tile);
    } else {
      for_overlapping_tiles<kRows>(block.count, score_tile);
    }
    std::copy_n(maxima, V, maxima_);
  }

  // Replaces the first rows of scores with 2^(score − maximum), and writes sums_.
  DIECAST_KERNEL void exponentiate(int rows) {
    Vec maxima[V], row_sums[V];
    DIECAST_UNROLL
    for (int v = 0; v < V; ++v) {
      maxima[v] = maxima_[v];
      row_sums[v] = zeros();
    }
    for (float *row = scores_, *end = at(scores_, rows, 0); row < end; row += kWidth) {
      DIECAST_UNROLL
      for (int v = 0; v < V; ++v) {
        const Vec weight = exp2_of_negative(hn::Sub(load(at(row, 0, v)), maxima[v]));
        store(weight, at(row, 0, v));
        row_sums[v] = hn::Add(row_sums[v], weight);
      }
    }
    DIECAST_UNROLL
    for (int v = 0; v < V; ++v) row_sums_[v] = row_sums[v];
  }

  // out = valuesᵀ · the first rows of scores, plus out · decays unless `decays` is null.
  DIECAST_KERNEL void multiply_values(float* out, const Vec* decays, Head values,
                                      std::same_as<Head> auto... next) const {
    float* const weights = scores_;
    for_even_tiles<HeadWidth, kRows>([&](int first, auto count) {
      Tile<count, V> tile;
      const auto weight = [&](int key, int v) {
        if (v == 0) (__builtin_prefetch(next[key] + first, 0, 2), ...);
        return load(at(weights, key, v));
      };
      tile.run_k_loop(values.count, [&](int r, int key) { return splat(values[key][first + r]); }, weight);
      if (decays)
        tile.each(
            [&](int r, int v, Vec& sum) { sum = hn::MulAdd(load(at(out, first + r, v)), decays[v], sum); });
      tile.each([&](int r, int v, Vec sum) { store(sum, at(out, first + r, v)); });
    });
  }

  float *transposed_, *scores_;
  int keys_;
  Vec maxima_[V], row_sums_[V], reciprocals_[V];
};

}  // namespace DIECAST_NAMESPACE::HWY_NAMESPACE
