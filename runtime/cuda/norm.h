// LayerNorm, RMSNorm and InstanceNorm.
#pragma once

#include "vec4.h"

namespace DIECAST_NAMESPACE::cuda {

// The last term turns an overflowed `mean_square` into NaN; otherwise the row would silently become zero.
DIECAST_DEVICE float compute_inverse_stddev(float mean_square, float epsilon) {
  return rsqrtf(fmaxf(mean_square, 0) + epsilon) + mean_square * 0;
}

// One row of a Normed, distributed over Lanes adjacent lanes in Vec4 fragments. With kInRegisters the row is
// read from memory only once, and operator[] needs a compile-time index.
template <class In, Norm kKind, int Lanes, bool kInRegisters = false>
class NormedRow {
 public:
  static constexpr int kWidth = In::kWidth, kRounds = ceil_div(kWidth, 4 * Lanes);

  DIECAST_DEVICE NormedRow(const Normed<In, kKind>& in, int row)
      : row_(in.rows[row]), norm_scale_(in.norm_scale), norm_bias_(in.norm_bias) {
    if constexpr (kInRegisters) {
      DIECAST_UNROLL
      for (int round = 0; round < kRounds; ++round)
        fragments_[round] = is_active(round) ? load_vec4<kWidth>(row_, column(round)) : Vec4<float>{};
    }
    if constexpr (kKind == Norm::kRms) {
      scale_ = compute_inverse_stddev(average(sum_moments(0).squares), in.epsilon);
    } else {
      // With a small epsilon, the mean's rounding error would be amplified to the magnitude of the result.
      // Shifting by the first element makes the mean of a constant row exact, and a second pass corrects the
      // residual error of other rows.
      const float first = to_float(read(row_));
      mean_ = first + average(sum_moments(first).sum);
      const Moments centered = sum_moments(mean_);
      const float error = average(centered.sum);
      scale_ = compute_inverse_stddev(average(centered.squares) - error * error, in.epsilon);
      scaled_error_ = error * scale_;
    }
  }

  static DIECAST_DEVICE int column(int round) { return (round * Lanes + lane_index() % Lanes) * 4; }
  static DIECAST_DEVICE bool is_active(int round) {
    return Lanes == 4 || (round + 1) * 4 * Lanes <= kWidth || column(round) < kWidth;
  }

  DIECAST_DEVICE Vec4<float> operator[](int round) const {
    return apply<2>(get_fragment(round), column(round));
  }

  // `Gap` and `at` are as in load_vec4().
  template <int Gap>
  DIECAST_DEVICE Vec4<float> load(int at) const {
    return apply<Gap>(load_vec4<kWidth, float, Gap>(row_, at), at);
  }

 private:
  // One lane's partial sums.
  struct Moments {
    float sum = 0, squares = 0;
  };

  static DIECAST_DEVICE float average(float partial_sum) {
    return all_reduce_sum<Lanes>(partial_sum) * (1.0f / kWidth);
  }

  DIECAST_DEVICE Vec4<float> get_fragment(int round) const {
    return kInRegisters ? fragments_[round] : load_vec4<kWidth>(row_, column(round));
  }

  template <int Gap>
  DIECAST_DEVICE Vec4<float> apply(Vec4<float> x, int at) const {
    const Vec4<float> norm_scale = load_vec4<kWidth, float, Gap>(norm_scale_, at);
    if constexpr (kKind == Norm::kRms) {
      return make_vec4([&](int i) { return x.at[i] * scale_ * norm_scale.at[i]; });
    } else {
      const Vec4<float> norm_bias = load_vec4<kWidth, float, Gap>(norm_bias_, at);
      return make_vec4([&](int i) {
        return ((x.at[i] - mean_) * scale_ - scaled_error_) * norm_scale.at[i] + norm_bias.at[i];
      });
    }
  }

  DIECAST_DEVICE Moments sum_moments(float center) const {
    Moments moments;
    [[maybe_unused]] constexpr int kUnrollFactor = kInRegisters ? kRounds : 8;
    DIECAST_UNROLL_UP_TO(kUnrollFactor)
    for (int round = 0; round < kRounds; ++round) {
      if (!is_active(round)) continue;
      const Vec4<float> x = get_fragment(round);
      const Vec4<float> deviations =
          make_vec4([&](int i) { return is_in_bounds<kWidth>(column(round) + i) ? x.at[i] - center : 0; });
      moments.sum += deviations.sum();
      moments.squares += make_vec4([&](int i) { return deviations.at[i] * deviations.at[i]; }).sum();
    }
    return moments;
  }

  const Element<In>* row_;
  const float *norm_scale_, *norm_bias_;
  float mean_ = 0, scale_, scaled_error_ = 0;
  Vec4<float> fragments_[kInRegisters ? kRounds : 1];
};

// `out` may alias the input. Rows of up to 2048 features are read once.
template <class In, Norm kKind, int Width, class T>
DIECAST_DEVICE void normalize(const Task& task, Rows<Width, T> out, Normed<In, kKind> in) {
  constexpr int kRowLanes = count_norm_lanes(Width), kRows = kLanes / kRowLanes;
  constexpr bool kInRegisters = Width <= 2048;
  using Row = NormedRow<In, kKind, kRowLanes, kInRegisters>;
  constexpr int kBatchSize = kInRegisters ? Row::kRounds : 8;
  DIECAST_UNROLL_UP_TO(1)
  for (int first = warp_index() * kRows; first < out.count; first += task.warp_count * kRows) {
    const int r = first + lane_index() / kRowLanes;
    const Row row(in, min(r, out.count - 1));
    // A batch's loads of the scale and the bias all precede its stores, which nvcc assumes may alias them.
    for (int batch = 0; batch < Row::kRounds; batch += kBatchSize) {
      Vec4<T> results[kBatchSize];
      DIECAST_UNROLL
      for (int i = 0; i < kBatchSize; ++i) {
        if (Row::is_active(batch + i)) results[i] = convert<T>(row[batch + i]);
      }
      DIECAST_UNROLL
      for (int i = 0; i < kBatchSize; ++i) {
        if (r < out.count && Row::is_active(batch + i))
          store_vec4<Width>(results[i], out[r], Row::column(batch + i));
      }
    }
  }
  __syncthreads();
}

// Writes the means of the first Width columns, followed by their variances. With kMerges, each input row
// holds partial means and variances in that layout.
template <int Width, bool kMerges, class T, class In>
DIECAST_DEVICE void write_moments(T* out, In in) {
  const auto count = static_cast<float>(in.count);
  for_each_reduced_vec4<Width>(1, [&](int, int column, bool is_owner) {
    const auto deviations = [&](int r, Vec4<float> center) {
      const Vec4<float> x = load_vec4<Width>(in[r], column);
      return make_vec4([&](int i) { return x.at[i] - center.at[i]; });
    };
    // Shifting by the first row makes the mean of a constant feature exact.
    const Vec4<float> first = load_vec4<Width>(in[0], column);
    const Vec4<float> offsets = sum_vec4(in.count, [&](int r) { return deviations(r, first); });
    const Vec4<float> mean = make_vec4([&](int i) { return first.at[i] + offsets.at[i] / count; });
    const Vec4<float> squares = sum_vec4(in.count, [&](int r) {
      const Vec4<float> d = deviations(r, mean);
      const Vec4<float> variance = kMerges ? load_vec4<Width>(in[r] + Width, column) : Vec4<float>{};
      return make_vec4([&](int i) { return d.at[i] * d.at[i] + variance.at[i]; });
    });
    if (!is_owner) return;
    store_vec4<Width>(mean, out, column);
    store_vec4<Width>(make_vec4([&](int i) { return squares.at[i] / count; }), out + Width, column);
  });
  __syncthreads();
}

template <class In, int Width, class T>
DIECAST_DEVICE void moments(const Task&, Rows<Width, T> out, In in) {
  write_moments<Width / 2, false>(out[0], in);
}

template <class In, int Width, class T>
DIECAST_DEVICE void merge_moments(const Task&, Rows<Width, T> out, In in) {
  write_moments<Width / 2, true>(out[0], in);
}

// `out` may alias the input.
template <class In, class Moments, class Vector, int Width, class T>
DIECAST_DEVICE void standardize(const Task&, Rows<Width, T> out, In in, Moments moments, Vector norm_scale,
                                Vector norm_bias, float epsilon) {
  for_each_column<Width, 4>(out.count, [&](int r, int column) {
    const auto at = [&](const auto* row) { return load_vec4<Width>(row, column); };
    const Vec4<float> x = at(in[r]), mean = at(moments[r]), variance = at(moments[r] + Width);
    const Vec4<float> norm_scales = at(norm_scale[0]), norm_biases = at(norm_bias[0]);
    const auto result = [&](int i) {
      return (x.at[i] - mean.at[i]) * compute_inverse_stddev(variance.at[i], epsilon) * norm_scales.at[i] +
             norm_biases.at[i];
    };
    store_vec4<Width>(make_vec4(result), out[r], column);
  });
  __syncthreads();
}

}  // namespace DIECAST_NAMESPACE::cuda
