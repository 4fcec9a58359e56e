// LayerNorm, RMSNorm and InstanceNorm.
namespace DIECAST_NAMESPACE::HWY_NAMESPACE {

// x − center, with zeros past the first N lanes.
template <int N>
HWY_INLINE Vec subtract_center(const float* x, Constant<N> n, Vec center) {
  return first_lanes(hn::Sub(load(x, n), center), n, zeros());
}

// In this form, squares that overflow give NaN, and not a plausible row of zeros.
HWY_INLINE Vec compute_inverse_sqrt(Vec mean_square) { return hn::Div(hn::Sqrt(mean_square), mean_square); }

// Returns per-lane partial sums. Blockwise summation keeps the rounding error of a long row small.
template <int Width>
HWY_INLINE Vec sum_of_squares(const float* row) {
  constexpr int kRun = 128;
  constexpr int kFull = Width / kRun * kRun;
  Vec sum = dot<Width - kFull>(row + kFull, row + kFull);
  for (int first = 0; first < kFull; first += kRun) sum = hn::Add(sum, dot<kRun>(row + first, row + first));
  return sum;
}

// Normalizes up to kLanes rows of `in`, from `first_row`, and writes their columns from
// `first_column` on to `out`.
template <class In, int Width>
HWY_INLINE void normalize_group(Rows<Width> out, const Normed<In, Norm::kLayer> in, int first_row,
                                int first_column) {
  constexpr int kWidth = In::kWidth;
  // With a small epsilon, the mean's rounding error would be as large as the result. Summing differences from
  // the first entry makes the mean of a constant row exact.
  PerRow sums(out.count), squares(out.count);
  for (int r = 0; r < out.count; ++r) {
    const float* row = in.rows[first_row + r];
    const Vec first = splat(row[0]);
    Vec sum = zeros();
    for_vectors<kWidth>([&](int i, auto n) { sum = hn::Add(sum, subtract_center(row + i, n, first)); });
    sums[r] = sum;
  }
  const Lanes offset(hn::Div(sums.reduce(Sum()), splat(kWidth)));
  const auto rough_mean = [&](int r) { return hn::Add(splat(*in.rows[first_row + r]), offset[r]); };

  // The second pass also measures the remaining error of that mean.
  for (int r = 0; r < out.count; ++r) {
    const float* row = in.rows[first_row + r];
    const Vec mean = rough_mean(r);
    Vec sum = zeros(), square = zeros();
    for_vectors<kWidth>([&](int i, auto n) {
      const Vec centered = subtract_center(row + i, n, mean);
      sum = hn::Add(sum, centered);
      square = hn::MulAdd(centered, centered, square);
    });
    sums[r] = sum;
    squares[r] = square;
  }
  const Vec error = hn::Mul(sums.reduce(Sum()), splat(1.0f / kWidth));
  const Vec mean_square = hn::Mul(squares.reduce(Sum()), splat(1.0f / kWidth));
  const Vec variance = hn::Add(clamp_min(0, hn::NegMulAdd(error, error, mean_square)), splat(in.epsilon));
  const Vec inverse_deviation = compute_inverse_sqrt(variance);
  const Lanes scale(inverse_deviation), scaled_error(hn::Mul(error, inverse_deviation));

  for (int r = 0; r < out.count; ++r) {
    const float* row = in.rows[first_row + r] + first_column;
    const Vec mean = rough_mean(r), row_scale = scale[r], row_error = scaled_error[r];
    for_vectors<Width>([&](int i, auto n) {
      const Vec unit = hn::MulSub(hn::Sub(load(row + i, n), mean), row_scale, row_error);
      store(hn::MulAdd(unit, load(in.norm_scale + first_column + i, n),
                       load(in.norm_bias + first_column + i, n)),
            out[r] + i, n);
    });
  }
}

template <class In, int Width>
HWY_INLINE void normalize_group(Rows<Width> out, const Normed<In, Norm::kRms> in, int first_row,
                                int first_column) {
  PerRow squares(out.count);
  for (int r = 0; r < out.count; ++r) squares[r] = sum_of_squares<In::kWidth>(in.rows[first_row + r]);
  const Vec mean_square = hn::MulAdd(squares.reduce(Sum()), splat(1.0f / In::kWidth), splat(in.epsilon));
  const Lanes scale(compute_inverse_sqrt(mean_square));

  for (int r = 0; r < out.count; ++r) {
    const float* row = in.rows[first_row + r] + first_column;
    for_vectors<Width>([&](int i, auto n) {
      const Vec unit = hn::Mul(load(row + i, n), scale[r]);
      store(hn::Mul(unit, load(in.norm_scale + first_column + i, n)), out[r] + i, n);
    });
  }
}

template <class In, Norm kKind, int Width>
DIECAST_KERNEL void normalize(const Task&, Rows<Width> out, Normed<In, kKind> in) {
  for (const Range group : Chunks({0, out.count}, kLanes)) normalize_group(out(group), in, group.first, 0);
}

// Writes the means of the rows' first Width columns, and then their variances. With kMerges, the rows are
// such moments.
template <int Width, bool kMerges>
DIECAST_KERNEL void write_moments(float* out, auto in) {
  const Vec count = splat(static_cast<float>(in.count));
  for_vectors<Width>([&](int i, auto n) {
    // Differences from the first row make the mean of a constant feature exact.
    const Vec first = load(in[0] + i, n);
    const Vec mean = hn::Add(
        first,
        hn::Div(compute_sum(in.count, [&](int r) { return hn::Sub(load(in[r] + i, n), first); }), count));
    const Vec squares = compute_sum(in.count, [&](int r) {
      const Vec distance = hn::Sub(load(in[r] + i, n), mean);
      return hn::MulAdd(distance, distance, kMerges ? load(in[r] + Width + i, n) : zeros());
    });
    store(mean, out + i, n);
    store(hn::Div(squares, count), out + Width + i, n);
  });
}

template <int Width>
void moments(const Task&, Rows<Width> out, auto in) {
  prefetch(in);
  write_moments<Width / 2, false>(out[0], in);
}

template <int Width>
void merge_moments(const Task&, Rows<Width> out, auto in) {
  write_moments<Width / 2, true>(out[0], in);
}

// Uses get_standardize_temporary() bytes. `out` may alias the input.
template <int Width>
DIECAST_KERNEL void standardize(const Task& task, Rows<Width> out, auto in, auto moments, auto norm_scale,
                                auto norm_bias, float epsilon) {
  float* const scales = task.temporary<float>();
  for (int r = 0; r < out.count; ++r) {
    if (r == 0 || moments.stride != 0) {
      for_vectors<Width>([&](int i, auto n) {
        const Vec variance = hn::Add(load(moments[r] + Width + i, n), splat(epsilon));
        store(hn::Mul(compute_inverse_sqrt(variance), load(norm_scale[0] + i, n)), scales + i, n);
      });
    }
    for_vectors<Width>([&](int i, auto n) {
      const Vec centered = hn::Sub(load(in[r] + i, n), load(moments[r] + i, n));
      store(hn::MulAdd(centered, load(scales + i, n), load(norm_bias[0] + i, n)), out[r] + i, n);
    });
  }
}

}  // namespace DIECAST_NAMESPACE::HWY_NAMESPACE
