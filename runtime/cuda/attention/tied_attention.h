// Attention with one score matrix for all sequences. Once a head's features of all sequences form one axis,
// the scores and the weighted sum are plain GEMMs. Each runs as a phase of the step, as does the softmax
// between them, and the phases exchange their results through the workspace that SharedScoresLayout
// describes.
#pragma once

#include "../gemm/block_gemm.h"
#include "../softmax.h"

namespace DIECAST_NAMESPACE::cuda {

// T is the MMA's operand type. Every method partitions its own work among the step's tasks.
template <int Heads, class T>
class SharedScores {
 public:
  DIECAST_DEVICE SharedScores(const Task& task, int queries, int keys)
      : task_(task), layout_{Heads, queries, keys, sizeof(T)} {}

  // Writes the partial sums of q · kᵀ. K is split, since the scores alone have too few tiles to fill the GPU.
  template <class Queries, class Keys>
  DIECAST_DEVICE void compute_scores(Queries q, Keys k) const {
    const int tiles = static_cast<int>(layout_.count_score_tiles()) / Heads, splits = count_splits();
    const int steps = ceil_div(q.count * (Queries::kWidth / Heads), Gemm::kDepth);
    const Range items = task_.get_partition(splits * Heads * tiles);
    for (int item = items.first; item < items.end(); ++item) {
      const int head = item / tiles % Heads, split = item / tiles / Heads;
      Gemm gemm(get_tile_ranges<kShape>(item % tiles, layout_.queries, layout_.keys));
      gemm.multiply(get_head_matrix(q, head), get_head_matrix(k, head), split_range(steps, splits, split));
      gemm.store(get_scores(split, head));
    }
  }

  // Returns a function of (head, query, key) for the result of compute_scores(), multiplied by `scale`.
  DIECAST_DEVICE auto read_scores(float scale) const {
    return [this, scale, splits = count_splits()](int head, int query, int key) {
      float sum = 0;
      DIECAST_UNROLL_UP_TO(4)
      for (int split = 0; split < splits; ++split)
        sum += read(get_scores(split, head).segments.first[query] + key);
      return __fmul_rn(sum, scale);
    };
  }

  // Calls store(head, query, key, probability) for each score(head, query, key). A warp takes a row.
  template <Given kGiven, class Score, class Store>
  DIECAST_DEVICE void for_each_probability(Score score, Store store) const {
    const Range rows = task_.get_partition(Heads * layout_.queries);
    for (int row = rows.first + warp_index(); row < rows.end(); row += kGemmWarps) {
      const int head = row % Heads, query = row / Heads;
      SoftmaxStatistics statistics;
      if constexpr (kGiven == Given::kLogits) {
        for_each_key([&](int key) { return score(head, query, key); },
                     [&](int, float x) { statistics.add(x); });
        statistics.merge_lanes<1>();
      }
      for_each_key([&](int key) { return score(head, query, key); },
                   [&](int key, float x) {
                     store(head, query, key, kGiven == Given::kLogits ? statistics.get_probability(x) : x);
                   });
    }
  }

  // Writes the probabilities for apply_to_values().
  template <Given kGiven, class Score>
  DIECAST_DEVICE void write_probabilities(Score score) const {
    for_each_probability<kGiven>(score, [&](int head, int query, int key, float x) {
      T* const row = get_probabilities(head).segments.first[query];
      write(row + key, from_float<T>(x));
      if (key + 1 < layout_.keys) return;
      for (int padding = layout_.keys; padding % 8 != 0; ++padding) write(row + padding, T{});
    });
  }

  template <class Out, class Values>
  DIECAST_DEVICE void apply_to_values(Out out, Values v) const {
    const int columns = v.count * (Values::kWidth / Heads);
    const int tiles = static_cast<int>(GemmTile(kShape).count_blocks(layout_.queries, columns));
    const Range items = task_.get_partition(Heads * tiles);
    for (int item = items.first; item < items.end(); ++item) {
      // Adjacent blocks take adjacent heads, which share cache lines.
      const int head = item % Heads;
      Gemm gemm(get_tile_ranges<kShape>(item / Heads, layout_.queries, columns));
      gemm.multiply(get_probabilities(head), transpose(get_head_matrix(v, head)), layout_.keys);
      gemm.store(get_head_matrix(out, head));
    }
  }

 private:
  static constexpr GemmTile kShape = get_largest_tile(sizeof(T));
  using Gemm = BlockGemm<kShape, T>;

  // Returns [token, (sequence, feature)].
  template <int Width, class From>
  static DIECAST_DEVICE SegmentedMatrix<Width / Heads, From> get_head_matrix(Sequences<Width, From> x,
                                                                             int head) {
    return {{get_head<Width / Heads>(x.first, head), x.count, x.stride}};
  }

  // Calls use(key, load(key)) for the lane's keys. Loads are batched, to overlap their latency.
  template <class Load, class Use>
  DIECAST_DEVICE void for_each_key(Load load, Use use) const {
    for (int first = lane_index(); first < layout_.keys; first += 4 * kLanes) {
      const Vec4<float> x = make_vec4([&](int i) { return load(min(first + i * kLanes, layout_.keys - 1)); });
      DIECAST_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (first + i * kLanes < layout_.keys) use(first + i * kLanes, x.at[i]);
      }
    }
  }

  // As many as the tasks and the workspace allow. Every phase has the same task count.
  DIECAST_DEVICE int count_splits() const {
    const int expected = task_.partition_count / static_cast<int>(layout_.count_score_tiles());
    int splits = 1;
    while (splits < expected && layout_.get_bytes(splits + 1) <= task_.workspace_bytes) ++splits;
    return splits;
  }

  template <class To>
  DIECAST_DEVICE SegmentedMatrix<8, To> get_square(std::size_t offset, int head) const {
    const int pitch = pad_to_vector(layout_.keys);
    To* const data =
        reinterpret_cast<To*>(task_.workspace + offset) + std::size_t{1} * head * layout_.queries * pitch;
    return {{{data, layout_.queries, pitch}, pitch / 8, 8}};
  }
  DIECAST_DEVICE SegmentedMatrix<8, T> get_probabilities(int head) const { return get_square<T>(0, head); }
  DIECAST_DEVICE SegmentedMatrix<8, float> get_scores(int split, int head) const {
    return get_square<float>(layout_.get_bytes(split), head);
  }

  const Task& task_;
  SharedScoresLayout layout_;
};

// kEven divides the scores by the square root of the sequence count.
enum class Tie : std::uint8_t { kEven, kWeighted };

template <Tie kTie>
DIECAST_DEVICE float get_tied_scale(float scale, int sequence_count) {
  return kTie == Tie::kEven ? scale / sqrtf(static_cast<float>(sequence_count)) : scale;
}

// Has three phases. MMA operands have the element type of the queries.
template <int Heads, Tie kTie, class Out, class Queries, class Keys, class Values>
DIECAST_DEVICE void tied_attention(const Task& task, Out out, Queries q, Keys k, Values v, float scale) {
  const auto queries = as_sequences(q);
  const SharedScores<Heads, Element<decltype(queries.first)>> scores(task, queries.first.count,
                                                                     as_sequences(k).first.count);
  if (task.phase == 0) {
    scores.compute_scores(queries, as_sequences(k));
  } else if (task.phase == 1) {
    scores.template write_probabilities<Given::kLogits>(
        scores.read_scores(get_tied_scale<kTie>(scale, queries.count)));
  } else {
    scores.apply_to_values(as_sequences(out), as_sequences(v));
  }
}

// Writes tied attention's probabilities as a [query, key, head] feature map. Has two phases.
template <Tie kTie, class Out, class Queries, class Keys>
DIECAST_DEVICE void tied_map(const Task& task, Out out, Queries q, Keys k, float scale) {
  const auto queries = as_sequences(q);
  const auto feature_map = as_sequences(out);
  const SharedScores<Out::kWidth, Element<decltype(queries.first)>> scores(task, feature_map.count,
                                                                           feature_map.count);
  if (task.phase == 0) return scores.compute_scores(queries, as_sequences(k));
  scores.template for_each_probability<Given::kLogits>(
      scores.read_scores(get_tied_scale<kTie>(scale, queries.count)),
      [&](int head, int query, int key, float x) {
        write(feature_map[query][key] + head, from_float<Element<decltype(feature_map.first)>>(x));
      });
}

// Attention with precomputed [query, key, head] scores. Has two phases. MMA operands have the element type of
// the values.
template <Given kGiven, class Out, class Scores, class Values>
DIECAST_DEVICE void given_attention(const Task& task, Out out, Scores given, Values v) {
  const auto values = as_sequences(v);
  const auto feature_map = as_sequences(given);
  const SharedScores<Scores::kWidth, Element<decltype(values.first)>> scores(task, feature_map.count,
                                                                             feature_map.count);
  if (task.phase == 1) return scores.apply_to_values(as_sequences(out), values);
  scores.template write_probabilities<kGiven>(
      [&](int head, int query, int key) { return to_float(read(feature_map[query][key] + head)); });
}

}  // namespace DIECAST_NAMESPACE::cuda
