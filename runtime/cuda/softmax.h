// Online softmaxes, of single scores and of register tiles, and attention's loop over query blocks.
#pragma once

#include "activation.h"
#include "attention/scoring.h"

namespace DIECAST_NAMESPACE::cuda {

// The running maximum and sum of a softmax whose scores are distributed over a warp.
class SoftmaxStatistics {
 public:
  DIECAST_DEVICE void add(float score) {
    rescale(fmaxf(max_value_, score));
    sum_ += __expf(score - max_value_);
  }

  // Combines the lanes that are a multiple of Stride apart.
  template <int Stride>
  DIECAST_DEVICE void merge_lanes() {
    rescale(all_reduce_max<kLanes, Stride>(max_value_));
    sum_ = all_reduce_sum<kLanes, Stride>(sum_);
  }

  DIECAST_DEVICE float get_probability(float score) const { return __expf(score - max_value_) * (1 / sum_); }

 private:
  DIECAST_DEVICE void rescale(float max_value) {
    sum_ *= __expf(max_value_ - max_value);
    max_value_ = max_value;
  }

  float max_value_ = kLowest, sum_ = 0;
};

// Online softmax over the scores of 16 queries, updated one key block at a time.
class OnlineSoftmax {
 public:
  float sums[2] = {0, 0};        // this lane's partial sum of exponentials for each row
  float correction[2] = {1, 1};  // exp(old max − new max) of the last update

  // Replaces `scores` by exp(scale · score − running max). With kIsPartial, columns from `keys` on are
  // masked.
  template <bool kIsPartial, int Tiles>
  DIECAST_DEVICE void update(Tile<float> (&scores)[Tiles], float scale, int keys) {
    float maxima[2] = {maxima_[0], maxima_[1]};
    DIECAST_UNROLL
    for (int j = 0; j < Tiles; ++j) {
      for_each_element(scores[j], [&](int half, int i, float& x) {
        x = !kIsPartial || j * kTile + get_rhs_row(i) < keys ? __fmul_rn(x, scale * kLog2E) : kLowest;
        maxima[half] = fmaxf(maxima[half], x);
      });
    }
    DIECAST_UNROLL
    for (int half = 0; half < 2; ++half) {
      const float max_value = all_reduce_max<4>(maxima[half]);
      correction[half] = exp2_or_zero(maxima_[half] - max_value);
      sums[half] *= correction[half];
      maxima_[half] = max_value;
    }
    DIECAST_UNROLL
    for (int j = 0; j < Tiles; ++j) {
      for_each_element(scores[j], [&](int half, int, float& x) {
        x = exp2_or_zero(x - maxima_[half]);
        sums[half] += x;
      });
    }
  }

  // Converts `scores` to probabilities. Requires update() to have seen all keys.
  DIECAST_DEVICE void normalize(Tile<float>& scores, float scale, int keys) const {
    const float scales[2] = {1 / all_reduce_sum<4>(sums[0]), 1 / all_reduce_sum<4>(sums[1])};
    for_each_element(scores, [&](int half, int i, float& x) {
      x = get_rhs_row(i) < keys ? exp2_or_zero(__fmul_rn(x, scale * kLog2E) - maxima_[half]) * scales[half]
                                : 0;
    });
  }

  // Returns ln Σ exp(scale · score) of the lane's row `half`. Warp-collective.
  DIECAST_DEVICE float get_log_sum(int half) const {
    return maxima_[half] / kLog2E + logf(all_reduce_sum<4>(sums[half]));
  }

 private:
  float maxima_[2] = {kLowest, kLowest};
};

// Calls body(head, first) in every warp, for each (head, query block) of the task's partition. `first` is the
// index of the first of the warp's task.warp_rows queries, and may be out of range.
template <class Body>
DIECAST_DEVICE void for_each_query_block(const Task& task, int heads, int queries, Body body) {
  const int block_rows = task.warp_count * task.warp_rows, blocks = ceil_div(queries, block_rows);
  const Range items = task.get_partition(heads * blocks);
  for (int item = items.first; item < items.end(); ++item) {
    body(item / blocks, item % blocks * block_rows + warp_index() * task.warp_rows);
  }
}

}  // namespace DIECAST_NAMESPACE::cuda
