// FlashAttention. Each warp holds 16 or 32 queries and their output accumulators in registers, while the
// block double-buffers key and value blocks in shared memory. MMA operands have the element type of the
// queries.
#pragma once

#include "kv_stage.h"
#include "two_pass_attention.h"

namespace DIECAST_NAMESPACE::cuda {

// A warp's RowTiles × 16 queries, and the running softmax and output of each.
template <int RowTiles, int HeadWidth, class T>
class QueryTiles {
 public:
  using Stage = KvStage<HeadWidth, T>;

  template <class Queries>
  DIECAST_DEVICE QueryTiles(Queries q, int first) : first_(first) {
    DIECAST_UNROLL
    for (int i = 0; i < RowTiles; ++i) queries_[i] = load_head_warp_tile<T>(q, first + i * kTile);
  }

  // Attends to the key block that starts at `key`. Only a kIsPartial block has branches, which would keep
  // nvcc from overlapping ldmatrix with the MMAs.
  template <bool kIsPartial, class Scores>
  DIECAST_DEVICE void attend(const Stage& keys, const Stage& values, const Scores& scoring, int head, int key,
                             int key_count) {
    constexpr int kTiles = Stage::kKeys / kTile;
    Tile<float> scores[RowTiles][kTiles] = {};
    // Calls body(i, j, d, operand) for each query tile i, key tile j and feature tile d.
    const auto for_each_product = [&](auto load_operand, auto body) {
      DIECAST_UNROLL
      for (int j = 0; j < kTiles; ++j) {
        if (kIsPartial && key + j * kTile >= key_count) continue;
        DIECAST_UNROLL
        for (int d = 0; d < count_tiles(HeadWidth); ++d) {
          const Tile<T> operand = load_operand(j, d);
          DIECAST_UNROLL
          for (int i = 0; i < RowTiles; ++i) body(i, j, d, operand);
        }
      }
    };
    for_each_product(
        [&](int j, int d) { return keys.template load_operand<false>(j, d); },
        [&](int i, int j, int d, const Tile<T>& k) { multiply_add(scores[i][j], queries_[i].tiles[d], k); });
    Tile<T> weights[RowTiles][kTiles];
    DIECAST_UNROLL
    for (int i = 0; i < RowTiles; ++i) {
      scoring.apply(scores[i], head, first_ + i * kTile, key);
      softmax_[i].template update<kIsPartial>(scores[i], scoring.softmax_scale(), key_count - key);
      DIECAST_UNROLL
      for (int j = 0; j < kTiles; ++j) weights[i][j] = convert<T>(scores[i][j]);
      DIECAST_UNROLL
      for (int d = 0; d < count_tiles(HeadWidth); ++d)
        for_each_element(output_[i].tiles[d],
                         [&](int half, int, float& x) { x *= softmax_[i].correction[half]; });
    }
    for_each_product(
        [&](int j, int d) { return values.template load_operand<true>(j, d); },
        [&](int i, int j, int d, const Tile<T>& v) { multiply_add(output_[i].tiles[d], weights[i][j], v); });
  }

  template <class Out>
  DIECAST_DEVICE void store(Out out) {
    DIECAST_UNROLL
    for (int i = 0; i < RowTiles; ++i)
      store_normalized<kMma>(output_[i], softmax_[i].sums, out, first_ + i * kTile);
  }

  // Stores the natural logarithm of each query's softmax denominator.
  DIECAST_DEVICE void store_log_sums(Rows<1> out) const {
    DIECAST_UNROLL
    for (int i = 0; i < 2 * RowTiles; ++i) {
      const float log_sum = softmax_[i / 2].get_log_sum(i % 2);
      const int row = first_ + i / 2 * kTile + get_tile_row(i % 2);
      if (row < out.count && lane_index() % 4 == 0) write(out[row], log_sum);
    }
  }

 private:
  int first_;
  WarpTile<HeadWidth, T> queries_[RowTiles];
  WarpTile<HeadWidth, float> output_[RowTiles] = {};
  OnlineSoftmax softmax_[RowTiles];
};

// The views cover only `head`. `first` is the index of the warp's first query, and `keys` starts at a key
// block. Returns the warp's queries, whose outputs it has stored.
template <int RowTiles, class Queries, class Keys, class Values, int HeadWidth, class Out, class Scores>
DIECAST_DEVICE auto flash_attention(const Task& task, Rows<HeadWidth, Out> out, Queries q, Keys k, Values v,
                                    const Scores& scoring, int head, int first, Range keys) {
  using Stage = KvStage<HeadWidth, Element<Queries>>;
  const auto prefetch = [&](int key, int stage) {
    Stage(task, stage + 1).load(v, key);
    Stage(task, stage).load(k, key);
  };
  prefetch(keys.first, 0);
  QueryTiles<RowTiles, HeadWidth, Element<Queries>> queries(q, first);
  const int end_of_block = first + (task.warp_count - warp_index()) * RowTiles * kTile;
  const int key_count = Scores::kIsCausal ? min(keys.end(), end_of_block) : keys.end();

  // Key blocks alternate between stages 0 and 2; their values are in the next stage. After the barrier the
  // current stage is loaded, and no warp still reads the other.
  const auto attend = [&](int key, auto is_partial) {
    const int stage = (key - keys.first) / Stage::kKeys % 2 * 2;
    wait_for_copies();
    __syncthreads();
    if (!is_partial && key + Stage::kKeys < key_count) prefetch(key + Stage::kKeys, stage ^ 2);
    if (first < out.count)
      queries.template attend<decltype(is_partial)::value>(Stage(task, stage), Stage(task, stage + 1),
                                                           scoring, head, key, key_count);
  };
  int key = keys.first;
  DIECAST_UNROLL_UP_TO(1)
  for (; key + Stage::kKeys <= key_count; key += Stage::kKeys) attend(key, std::false_type());
  if (key < key_count) attend(key, std::true_type());
  if (first < out.count) queries.store(out);
  __syncthreads();
  return queries;
}

// Attention of too few queries to fill the GPU. In the first phase, tasks also partition the keys, and write
// a partial result and its log-sum-exp to the workspace. The second phase merges those.
template <int Heads, class Queries, class Keys, class Values, int Width, class Out, class Scores>
DIECAST_DEVICE void attend_with_split_keys(const Task& task, Rows<Width, Out> out, Queries q, Keys k,
                                           Values v, const Scores& scoring) {
  constexpr int kHead = Width / Heads, kKeys = count_staged_keys(sizeof(Element<Queries>)),
                kPitch = get_split_pitch(Width, Heads);
  const int key_blocks = ceil_div(v.count, kKeys);
  const int splits =
      min(key_blocks, static_cast<int>(task.workspace_bytes / (sizeof(float) * kPitch * out.count)));
  const auto get_partial = [&](int split) {
    return Rows<Width>{reinterpret_cast<float*>(task.workspace), 0, kPitch}({split * out.count, out.count});
  };
  if (task.phase == 0) {
    for_each_query_block(task, Heads * splits, out.count, [&](int item, int first) {
      const int head = item % Heads;
      const Rows<Width> partial = get_partial(item / Heads);
      const Range blocks = split_range(key_blocks, splits, item / Heads);
      const Range keys{blocks.first * kKeys, min(blocks.end() * kKeys, v.count) - blocks.first * kKeys};
      flash_attention<1>(task, get_head<kHead>(partial, head), get_head<kHead>(q, head),
                         get_head<kHead>(k, head), get_head<kHead>(v, head), scoring, head, first, keys)
          .store_log_sums(Rows<1>{partial.data + Width + head, out.count, kPitch});
    });
    return;
  }
  // A warp takes one head of a query.
  const Range items = task.get_partition(out.count * Heads);
  for (int item = items.first + warp_index(); item < items.end(); item += task.warp_count) {
    const int query = item / Heads, head = item % Heads;
    const auto get_log_sum = [&](int split) { return read(get_partial(split)[query] + Width + head); };
    SoftmaxStatistics statistics;
    for (int split = lane_index(); split < splits; split += kLanes) statistics.add(get_log_sum(split));
    statistics.merge_lanes<1>();
    for (int column = 4 * lane_index(); column < kHead; column += 4 * kLanes) {
      Vec4<float> sum{};
      DIECAST_UNROLL_UP_TO(4)
      for (int split = 0; split < splits; ++split) {
        const float weight = statistics.get_probability(get_log_sum(split));
        const Vec4<float> x = load_vec4<kHead>(get_partial(split)[query] + head * kHead, column);
        sum += make_vec4([&](int i) { return weight * x.at[i]; });
      }
      store_vec4<kHead>(sum, out[query] + head * kHead, column);
    }
  }
}

// Needs get_attention_temporary() bytes of shared memory. `q` and `k` are Rows, optionally wrapped in Normed
// and then Rotary. `bias` is RelativePositions.
template <int Heads, Mask kMask = Mask::kNone, class Queries, class Keys, class Values, class ScoreBias,
          int Width, class Out>
DIECAST_DEVICE void attention(const Task& task, Rows<Width, Out> out, Queries q, Keys k, Values v,
                              ScoreBias bias, float scale) {
  constexpr int kHead = Width / Heads;
  const Scoring<kMask, ScoreBias> scoring{scale, bias, v.count};
  constexpr int kElementBytes = sizeof(Element<Queries>);
  // The launch shape is a compile-time constant on the device, so only one of these branches remains.
  if constexpr (fits_registers(kHead, kElementBytes) && kMask == Mask::kNone) {
    if (task.workspace_bytes > 0) return attend_with_split_keys<Heads>(task, out, q, k, v, scoring);
  }
  for_each_query_block(task, Heads, out.count, [&](int head, int first) {
    const auto head_out = get_head<kHead>(out, head);
    const auto head_q = get_head<kHead>(q, head);
    const auto head_k = get_head<kHead>(k, head);
    const auto head_v = get_head<kHead>(v, head);
    if constexpr (fits_two_query_tiles(kHead, kElementBytes)) {
      if (task.warp_rows > kTile) {
        flash_attention<2>(task, head_out, head_q, head_k, head_v, scoring, head, first, {0, v.count});
        return;
      }
    }
    if constexpr (fits_registers(kHead, kElementBytes)) {
      flash_attention<1>(task, head_out, head_q, head_k, head_v, scoring, head, first, {0, v.count});
    } else {
      attend_in_two_passes(head_out, head_q, head_k, head_v, scoring, head, first);
    }
  });
  if constexpr (!fits_registers(kHead, kElementBytes)) __syncthreads();
}

template <int Heads, Mask kMask = Mask::kNone, class Queries, class Keys, class Values, int Width, class Out>
DIECAST_DEVICE void attention(const Task& task, Rows<Width, Out> out, Queries q, Keys k, Values v,
                              float scale) {
  attention<Heads, kMask>(task, out, q, k, v, NoBias(), scale);
}

}  // namespace DIECAST_NAMESPACE::cuda
