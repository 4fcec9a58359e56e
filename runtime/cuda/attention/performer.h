// Performer attention, φ(q)(φ(K)ᵀV) / (φ(q)·Σφ(k)), as two kernels: one reduces a sequence's keys and values
// to a context, and the other applies it to the queries. Features stay in registers. MMA operands have the
// element type of the projection matrix.
#pragma once

#include "../elementwise.h"
#include "../gemm/tile.h"

namespace DIECAST_NAMESPACE::cuda {

// The slice of a context for one head and one feature tile.
template <int HeadWidth, int Count, class T>
struct ContextSlice {
  T* data;

  constexpr ContextSlice(T* context, int head, int f)
      : data(context + head * get_context_floats(HeadWidth, Count) +
             f * get_context_floats(HeadWidth, kTile)) {}
  // Holds f32 accumulators, feature-major, until the last chunk; then their transpose in the operand type.
  constexpr T* tile(int d) const { return data + d * kTile * kTile; }
  constexpr T* key_sums() const { return tile(count_tiles(HeadWidth)); }
};

template <int HeadWidth, int Count, class T>
DIECAST_DEVICE WarpTile<HeadWidth, T> load_feature_tile(const Projection<HeadWidth, Count, T>& projection,
                                                        int f) {
  return make_warp_tile<HeadWidth, T>([&](int d) { return load_packed<T>(projection.tiles[f][d]); });
}

// Returns a·bᵀ: [token, feature] for tokens and a feature tile, or its transpose in the other order.
template <int HeadWidth, class T>
DIECAST_DEVICE Tile<float> project(const WarpTile<HeadWidth, T>& a, const WarpTile<HeadWidth, T>& b) {
  Tile<float> u{};
  DIECAST_UNROLL
  for (int d = 0; d < a.kTiles; ++d) multiply_add(u, a.tiles[d], b.tiles[d]);
  return u;
}

// Returns ‖x'‖²/2 broadcast over each token's features for Features::kSoftmax, and zeros otherwise.
template <Features kKind, bool kByFeature, int HeadWidth, class T>
DIECAST_DEVICE Tile<float> compute_half_squared_norms(const WarpTile<HeadWidth, T>& x) {
  Tile<float> result{};
  if constexpr (kKind == Features::kSoftmax) {
    float sums[2] = {0, 0};
    DIECAST_UNROLL
    for (int d = 0; d < x.kTiles; ++d) {
      Tile<float> values = convert<float>(x.tiles[d]);
      for_each_element(values, [&](int half, int, float value) { sums[half] += value * value; });
    }
    sums[0] = all_reduce_sum<4>(sums[0]);
    sums[1] = all_reduce_sum<4>(sums[1]);
    for_each_element(result,
                     [&](int half, int, float& value) { value = sums[half] * 0.5f / sqrtf(HeadWidth); });
    if (kByFeature) result = transpose_tile(result);
  }
  return result;
}

// Computes φ from the projection `u`. Constant scales cancel in the quotient and are omitted.
template <Features kKind>
DIECAST_DEVICE float compute_feature(float u, float max_value, float half_square) {
  if (kKind == Features::kRelu) return activate<Activation::kRelu>(u) + kKernelFloor;
  if (kKind == Features::kGelu) return activate<Activation::kGelu>(u) + kKernelFloor;
  if (kKind == Features::kExp) return expf(u) + kKernelFloor;
  return expf(u - max_value - half_square) + (kKind == Features::kSoftmax ? kSoftmaxKernelFloor : 0);
}

// Finds the maximum key projection over the sequence, which stabilizes exp(): per feature of tile `f`, or
// over all features for Features::kSoftmax.
template <Features kKind, class Keys, int HeadWidth, int Count, class T>
DIECAST_DEVICE void find_key_maxima(Keys keys, const Projection<HeadWidth, Count, T>& projection, int f,
                                    float (&maxima)[2]) {
  const Range tiles = kKind == Features::kSoftmax ? Range{0, count_tiles(Count)} : Range{f, 1};
  maxima[0] = kLowest;
  maxima[1] = kLowest;
  for (int first = 0; first < keys.count; first += kTile) {
    const auto x = load_warp_tile<T>(keys, first);
    for (int tile = tiles.first; tile < tiles.end(); ++tile) {
      Tile<float> u = project(load_feature_tile(projection, tile), x);
      for_each_element(u, [&](int half, int, float value) {
        if (is_in_bounds<Count>(tile * kTile + get_output_column(half)))
          maxima[half] = fmaxf(maxima[half], value);
      });
    }
  }
  maxima[0] = all_reduce_max<4>(maxima[0]);
  maxima[1] = all_reduce_max<4>(maxima[1]);
  if (kKind == Features::kSoftmax) {
    maxima[0] = all_reduce_max<kLanes>(fmaxf(maxima[0], maxima[1]));
    maxima[1] = maxima[0];
  }
}

// Adds a chunk's accumulators to `context`. The last chunk divides by the sequence length, which keeps the
// context within f16 range for any length.
template <Features kKind, class T, int HeadWidth, int Count>
DIECAST_DEVICE void add_to_context(WarpTile<HeadWidth, float>& accumulators, const float (&key_sums)[2],
                                   ContextSlice<HeadWidth, Count, float> context, Range chunk,
                                   int sequence_length) {
  const bool last = chunk.end() == sequence_length;
  float scales[2];
  DIECAST_UNROLL
  for (int half = 0; half < 2; ++half) {
    float* const key_sum = context.key_sums() + get_output_column(half);
    const bool owner = lane_index() % 4 == 0;
    const float total = all_reduce_sum<4>(key_sums[half] + (owner && chunk.first > 0 ? read(key_sum) : 0));
    // Without a projection, φ(k) is a softmax over the sequence, so each feature sums to one.
    scales[half] =
        kKind == Features::kNoProjection && total > 0 ? 1 / total : 1 / static_cast<float>(sequence_length);
    if (owner) write(key_sum, last ? total * scales[half] : total);
  }
  DIECAST_UNROLL
  for (int d = 0; d < accumulators.kTiles; ++d) {
    if (chunk.first > 0) accumulators.tiles[d] += load_packed<float>(context.tile(d));
    if (last) {
      for_each_element(accumulators.tiles[d], [&](int half, int, float& x) { x *= scales[half]; });
      store_packed(transpose_tile(convert<T>(accumulators.tiles[d])), context.tile(d));
    } else {
      store_packed(accumulators.tiles[d], context.tile(d));
    }
  }
}

// Each warp reduces all tokens for a subset of one head's features, so there is no cross-warp reduction. `k`
// and `v` start at the first of `heads`.
template <int Heads, Features kKind, class Keys, class Values, int HeadWidth, int Count, class T>
DIECAST_DEVICE void accumulate_context(float* context, Keys k, Values v,
                                       const Projection<HeadWidth, Count, T>& projection, Range heads,
                                       Range chunk, int sequence_length) {
  constexpr int kTiles = count_tiles(Count);
  constexpr int kTilesPerWarp = kTiles % 2 == 0 && Heads * kTiles >= 2 * kWarps && HeadWidth <= 48 ? 2 : 1;
  for (int item = warp_index() * kTilesPerWarp; item < heads.count * kTiles; item += kWarps * kTilesPerWarp) {
    const int head = item / kTiles, f = item % kTiles;
    const auto keys = get_head<HeadWidth>(k, head);
    WarpTile<HeadWidth, T> feature_tiles[kTilesPerWarp];
    WarpTile<HeadWidth, float> accumulators[kTilesPerWarp] = {};
    float key_sums[kTilesPerWarp][2] = {}, maxima[kTilesPerWarp][2] = {};
    DIECAST_UNROLL
    for (int j = 0; j < kTilesPerWarp; ++j) {
      if constexpr (!is_pointwise(kKind)) find_key_maxima<kKind>(keys, projection, f + j, maxima[j]);
      feature_tiles[j] = load_feature_tile(projection, f + j);
    }
    for (int first = 0; first < chunk.count; first += kTile) {
      const auto x = load_warp_tile<T>(keys, first);
      const Tile<float> squares = compute_half_squared_norms<kKind, true>(x);
      auto values = load_warp_tile<T>(get_head<HeadWidth>(v, head), first);
      DIECAST_UNROLL
      for (int d = 0; d < x.kTiles; ++d) values.tiles[d] = transpose_tile(values.tiles[d]);
      DIECAST_UNROLL
      for (int j = 0; j < kTilesPerWarp; ++j) {
        Tile<float> u = project(feature_tiles[j], x);
        for_each_element(u, [&](int half, int i, float& value) {
          const bool is_valid = first + get_rhs_row(i) < chunk.count &&
                                is_in_bounds<Count>((f + j) * kTile + get_output_column(half));
          value = is_valid ? compute_feature<kKind>(value, maxima[j][half], squares.rows[half].at[i]) : 0;
          key_sums[j][half] += value;
        });
        const Tile<T> features = convert<T>(u);
        DIECAST_UNROLL
        for (int d = 0; d < x.kTiles; ++d) multiply_add(accumulators[j].tiles[d], features, values.tiles[d]);
      }
    }
    DIECAST_UNROLL
    for (int j = 0; j < kTilesPerWarp; ++j) {
      const ContextSlice<HeadWidth, Count, float> slice(context, heads.first + head, f + j);
      add_to_context<kKind, T>(accumulators[j], key_sums[j], slice, chunk, sequence_length);
    }
  }
  __syncthreads();
}

// Accumulates a chunk of a sequence's keys and values into its context. Tasks partition the heads. Given
// get_performer_temporary() bytes, it first copies each head to shared memory, since every warp reads all of
// it.
template <int Heads, Features kKind, class Keys, class Values, int HeadWidth, int Count, class T, class Out>
DIECAST_DEVICE void performer_context(const Task& task, Out out, Keys k, Values v,
                                      const Projection<HeadWidth, Count, T>& projection, Range chunk,
                                      int sequence_length) {
  const Range heads = task.get_partition(Heads);
  constexpr int kTokens = count_staged_tokens(HeadWidth, sizeof(T)),
                kPitch = get_scratch_pitch(round_up(HeadWidth, kTile));
  if constexpr (is_pointwise(kKind) && kTokens > 0) {
    if (task.temporary_bytes >= get_performer_temporary(HeadWidth, sizeof(T))) {
      for (int head = heads.first; head < heads.end(); ++head) {
        for (const Range part : Chunks(chunk.local(), kTokens)) {
          const Rows<HeadWidth, T> keys{task.temporary<T>(), part.count, kPitch},
              values{keys[kTokens], part.count, kPitch};
          add(task.without_partitions(), keys, get_head<HeadWidth>(k, head)(part));
          add(task.without_partitions(), values, get_head<HeadWidth>(v, head)(part));
          accumulate_context<1, kKind>(out.data, keys, values, projection, {head, 1}, part + chunk.first,
                                       sequence_length);
        }
      }
      return;
    }
  }
  accumulate_context<Heads, kKind>(out.data, get_head<HeadWidth>(k, heads.first),
                                   get_head<HeadWidth>(v, heads.first), projection, heads, chunk,
                                   sequence_length);
}

// A warp takes one head of kRowTiles tiles of queries, which share each load of the context.
template <int Heads, Features kKind, int kRowTiles, class Queries, class Contexts, int HeadWidth, int Count,
          class T, class Out>
DIECAST_DEVICE void apply_context(Out out, Queries q, Contexts contexts,
                                  const Projection<HeadWidth, Count, T>& projection) {
  static_assert(is_pointwise(kKind) || kRowTiles == 1);
  for (int item = warp_index(); item < ceil_div(out.count, kRowTiles * kTile) * Heads; item += kWarps) {
    const int first = item / Heads * kRowTiles * kTile, head = item % Heads;
    WarpTile<HeadWidth, T> x[kRowTiles];
    DIECAST_UNROLL
    for (int r = 0; r < kRowTiles; ++r)
      x[r] = load_warp_tile<T>(get_head<HeadWidth>(q, head), first + r * kTile);
    const Tile<float> squares = compute_half_squared_norms<kKind, false>(x[0]);
    const auto is_valid = [](int f, int i) { return is_in_bounds<Count>(f * kTile + get_tile_column(i)); };
    float maxima[2] = {kLowest, kLowest}, denominators[kRowTiles][2] = {};
    if constexpr (!is_pointwise(kKind)) {
      for (int f = 0; f < count_tiles(Count); ++f) {
        Tile<float> u = project(x[0], load_feature_tile(projection, f));
        for_each_element(u, [&](int half, int i, float value) {
          maxima[half] = fmaxf(maxima[half], is_valid(f, i) ? value : maxima[half]);
        });
      }
      maxima[0] = all_reduce_max<4>(maxima[0]);
      maxima[1] = all_reduce_max<4>(maxima[1]);
    }
    WarpTile<HeadWidth, float> output[kRowTiles] = {};
    DIECAST_UNROLL_UP_TO(1)
    for (int f = 0; f < count_tiles(Count); ++f) {
      const ContextSlice<HeadWidth, Count, const float> slice(contexts.data, head, f);
      const Vec4<float> key_sums = load_vec4<kTile>(slice.key_sums(), get_tile_column(0));
      const auto feature_tile = load_feature_tile(projection, f);
      const auto context = make_warp_tile<HeadWidth, T>([&](int d) { return load_packed<T>(slice.tile(d)); });
      DIECAST_UNROLL
      for (int r = 0; r < kRowTiles; ++r) {
        Tile<float> u = project(x[r], feature_tile);
        for_each_element(u, [&](int half, int i, float& value) {
          value = is_valid(f, i) ? compute_feature<kKind>(value, maxima[half], squares.rows[half].at[i]) : 0;
          denominators[r][half] += value * key_sums.at[i];
        });
        const Tile<T> features = convert<T>(u);
        DIECAST_UNROLL
        for (int d = 0; d < context.kTiles; ++d) multiply_add(output[r].tiles[d], features, context.tiles[d]);
      }
    }
    DIECAST_UNROLL
    for (int r = 0; r < kRowTiles; ++r)
      store_normalized(output[r], denominators[r], get_head<HeadWidth>(out, head), first + r * kTile);
  }
  __syncthreads();
}

// With a step to itself, task.warp_rows is that of count_performer_read_tiles(). A fused step has fewer
// registers to spare.
template <int Heads, Features kKind, class Queries, class Contexts, int HeadWidth, int Count, class T,
          class Out>
DIECAST_DEVICE void performer_read(const Task& task, Out out, Queries q, Contexts contexts,
                                   const Projection<HeadWidth, Count, T>& projection) {
  constexpr int kMaxRowTiles = count_performer_read_tiles(HeadWidth, sizeof(T));
  if (task.warp_rows > kTile) {
    apply_context<Heads, kKind, kMaxRowTiles>(out, q, contexts, projection);
  } else {
    apply_context<Heads, kKind, min(2, kMaxRowTiles)>(out, q, contexts, projection);
  }
}

}  // namespace DIECAST_NAMESPACE::cuda
