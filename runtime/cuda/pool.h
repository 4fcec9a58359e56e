// Reductions and softmaxes across sequences.
#pragma once

#include <bit>

#include "softmax.h"

namespace DIECAST_NAMESPACE::cuda {

template <class In, int Width, class T>
DIECAST_DEVICE void reduce_sum(const Task&, Rows<Width, T> out, In x, float divisor = 1) {
  for_each_reduced_vec4<Width>(out.count, [&](int r, int column, bool is_owner) {
    const Vec4<float> total =
        sum_vec4(x.count, [&](int sequence) { return load_vec4<Width>(x[sequence][r], column); });
    if (is_owner) store_vec4<Width>(make_vec4([&](int i) { return total.at[i] / divisor; }), out[r], column);
  });
  __syncthreads();
}

template <class In, int Width, class T>
DIECAST_DEVICE void reduce_mean(const Task& task, Rows<Width, T> out, In x) {
  reduce_sum(task, out, x, static_cast<float>(x.count));
}

// out = Σₛ softmax(scores)ₛ · x[s], where s indexes the sequences.
template <class In, class Scores, int Width, class T>
DIECAST_DEVICE void softmax_pool(const Task&, Rows<Width, T> out, In x, Scores scores) {
  for_each_column<Width, 4>(out.count, [&](int r, int column) {
    float max_value = kLowest, total = 0;
    for (int sequence = 0; sequence < x.count; ++sequence)
      max_value = fmaxf(max_value, to_float(read(scores[sequence][r])));
    Vec4<float> sum{};
    DIECAST_UNROLL_UP_TO(4)
    for (int sequence = 0; sequence < x.count; ++sequence) {
      const float weight = __expf(to_float(read(scores[sequence][r])) - max_value);
      const Vec4<float> values = load_vec4<Width>(x[sequence][r], column);
      sum += make_vec4([&](int i) { return weight * values.at[i]; });
      total += weight;
    }
    const float scale = 1 / total;
    store_vec4<Width>(make_vec4([&](int i) { return sum.at[i] * scale; }), out[r], column);
  });
  __syncthreads();
}

// out = x · softmax(probe·key) per token and head, with the softmax across sequences. A warp takes one head
// of a token, and groups of its lanes take the sequences in turn. Tasks partition the heads.
template <int Heads, class In, class Probe, class Keys, int Width, class T>
DIECAST_DEVICE void weigh_sequences(const Task& task, Sequences<Width, T> out, In x, Probe probe, Keys keys,
                                    float scale) {
  constexpr int kHead = Width / Heads, kBatchSize = 4;
  constexpr int kGroupLanes = min(kLanes, static_cast<int>(std::bit_ceil<unsigned>(ceil_div(kHead, 4))));
  constexpr int kGroups = kLanes / kGroupLanes;
  const Range items = task.get_partition(out.first.count * Heads);
  for (int item = items.first + warp_index(); item < items.end(); item += task.warp_count) {
    const int r = item / Heads, offset = item % Heads * kHead, first_column = lane_index() % kGroupLanes * 4;
    // Calls use(get_sequence, scores) for each batch of the group's sequences. The last may be out of range.
    const auto for_each_batch = [&](auto use) {
      for (int first = 0; first < out.count; first += kBatchSize * kGroups) {
        const auto get_sequence = [&](int i) { return first + i * kGroups + lane_index() / kGroupLanes; };
        Vec4<float> dots{};
        for (int d = first_column; d < kHead; d += 4 * kGroupLanes) {
          const Vec4<float> a = load_vec4<kHead>(probe[r] + offset, d);
          dots += make_vec4([&](int i) {
            const Vec4<float> b = load_vec4<kHead>(keys[min(get_sequence(i), out.count - 1)][r] + offset, d);
            return make_vec4([&](int j) { return a.at[j] * b.at[j]; }).sum();
          });
        }
        use(get_sequence,
            make_vec4([&](int i) { return __fmul_rn(all_reduce_sum<kGroupLanes>(dots.at[i]), scale); }));
      }
    };
    SoftmaxStatistics statistics;
    for_each_batch([&](auto get_sequence, Vec4<float> scores) {
      DIECAST_UNROLL
      for (int i = 0; i < kBatchSize; ++i) {
        if (get_sequence(i) < out.count) statistics.add(scores.at[i]);
      }
    });
    statistics.merge_lanes<kGroupLanes>();
    for_each_batch([&](auto get_sequence, Vec4<float> scores) {
      for (int d = first_column; d < kHead; d += 4 * kGroupLanes) {
        Vec4<float> values[kBatchSize];
        DIECAST_UNROLL
        for (int i = 0; i < kBatchSize; ++i)
          values[i] = load_vec4<kHead>(x[min(get_sequence(i), out.count - 1)][r] + offset, d);
        DIECAST_UNROLL
        for (int i = 0; i < kBatchSize; ++i) {
          const float weight = statistics.get_probability(scores.at[i]);
          if (get_sequence(i) < out.count)
            store_vec4<kHead>(make_vec4([&](int j) { return weight * values[i].at[j]; }),
                              out[get_sequence(i)][r] + offset, d);
        }
      }
    });
  }
  __syncthreads();
}

}  // namespace DIECAST_NAMESPACE::cuda
