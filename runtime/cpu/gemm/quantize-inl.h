// Quantization of floats to the operands of integer GEMMs.
namespace DIECAST_NAMESPACE::HWY_NAMESPACE {

// As integers, the bits of non-negative floats are ordered by magnitude, with NaN greatest.
struct MaxBits {
  HWY_INLINE Vec operator()(Vec a, Vec b) const { return as_floats(hn::Max(as_ints(a), as_ints(b))); }
};
inline constexpr float kTiny = 1e-33f;  // the lower bound on row magnitudes and scales

// The quantization step that brings `count` numbers with this maximum magnitude and sum of squares within
// `limits`.
HWY_INLINE Vec get_quantization_step(Limits limits, Vec max_value, Vec squares, int count) {
  // Where squares overflow or underflow, the maximum bounds the norm.
  const auto squares_hold = hn::And(hn::Gt(max_value, splat(1e-15f)), hn::Lt(max_value, splat(1e15f)));
  const Vec by_norm =
      hn::IfThenElse(squares_hold, hn::Mul(hn::Sqrt(squares), splat(1 / limits.norm)),
                     hn::Mul(max_value, splat(std::sqrt(static_cast<float>(count)) / limits.norm)));
  const Vec by_max = hn::Mul(max_value, splat(1 / limits.max_abs));
  return hn::IfThenElse(hn::Gt(by_norm, by_max), by_norm, by_max);
}

// round(x · per_step), in the low bits.
HWY_INLINE Vec round_scaled(Vec x, Vec per_step) { return hn::MulAdd(x, per_step, splat(kRounder)); }

// Packs two vectors of such integers into int16 pairs.
HWY_INLINE Vec join_low_halves(Vec first, Vec second) {
  return as_floats(
      hn::Or(hn::And(as_uints(first), hn::Set(Uints(), 0xffff)), hn::ShiftLeft<16>(as_uints(second))));
}

// Quantizes the vectors get(0) to get(count - 1) to int16, and returns each lane's quantization step. A K
// group holds two consecutive vectors' entries, and vectors of K groups are `pitch` apart.
HWY_INLINE Vec round_columns(Limits limits, int count, auto get, KGroup* k_groups, int pitch) {
  Vec max_value = splat(kTiny), squares = zeros();
  for (int i = 0; i < count; ++i) {
    const Vec x = get(i);
    max_value = MaxBits()(max_value, hn::Abs(x));
    squares = hn::MulAdd(x, x, squares);
  }
  const Vec unit = get_quantization_step(limits, max_value, squares, count);
  const Vec per_unit = hn::Div(splat(1), unit);
  for (int i = 0; i < count; i += 2, k_groups += pitch) {
    const Vec second = i + 1 < count ? round_scaled(get(i + 1), per_unit) : zeros();
    store_k_groups(join_low_halves(round_scaled(get(i), per_unit), second), k_groups);
  }
  return unit;
}

HWY_INLINE Vec int_to_float(Vec integers) { return hn::ConvertTo(Floats(), as_ints(integers)); }

// The low bits of each lane, as a shorter vector of T.
template <class T>
HWY_INLINE auto truncate_lanes(UintVec lanes) {
  const hn::Rebind<T, Floats> truncated;
  if constexpr (sizeof(T) == 4) {
    return hn::BitCast(truncated, lanes);
  } else if constexpr (sizeof(T) == 2) {
    return hn::TruncateTo(truncated, lanes);
  } else {
    // AVX-512 truncates in one instruction, and would take four to demote.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3 && DIECAST_HWY_TRUNCATES_WRONGLY
    return hn::Vec<decltype(truncated)>{_mm512_maskz_cvtepi32_epi8(0xffff, lanes.raw)};
#elif HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    return hn::TruncateTo(truncated, lanes);
#else
    return hn::DemoteTo(truncated, hn::And(as_ints(lanes), hn::Set(Ints(), 0xff)));
#endif
  }
}

// Stores the low bits of each lane as operands of type T, from operand `first` of the row on. They are stored
// as K groups, the type that the micro-kernels read.
template <class T>
HWY_INLINE void store_operands(auto lanes, KGroup* row, int first) {
  // A byte offset avoids a division in the loops.
  auto* const to = reinterpret_cast<KGroup*>(reinterpret_cast<std::byte*>(row) + first * sizeof(T));
  const hn::Repartition<KGroup, hn::Rebind<T, Floats>> k_groups;
  hn::StoreU(hn::BitCast(k_groups, truncate_lanes<T>(as_uints(lanes))), k_groups, to);
}

// For Form::kHalves, gives each segment of a rotated row its own quantization step, which recovers the range
// that int16 accumulation costs. The step is the row's scale times an integer multiplier, which is applied as
// the segment's accumulators are widened. Writes the multiplier to both halves of a K group for each segment,
// and 1 / step for each segment's first four inputs.
template <int Width>
HWY_INLINE void scale_segments(const float* row, Vec per_scale, KGroup* multipliers, float* per_unit) {
  constexpr int kApart = 4 * count_int8_segments(Width / 4);
  for (int first = 0; first < kApart; first += kLanes) {
    Vec max_value = zeros(), squares = zeros();
    DIECAST_UNROLL
    for (int k_group = 0; k_group < ceil_div(Width, kApart); ++k_group) {
      if (first + k_group * kApart >= Width) break;
      const Vec x = hn::Mul(load(row + first + k_group * kApart), per_scale);
      max_value = hn::Max(max_value, hn::Abs(x));
      squares = hn::MulAdd(x, x, squares);
    }
    const Vec by_norm =
        hn::Mul(hn::Sqrt(hn::Add(squares, hn::Shuffle2301(squares))), splat(1 / int8_norms(Width / 4).row));
    const Vec by_max =
        hn::Mul(hn::Max(max_value, hn::Shuffle2301(max_value)), splat(1 / (kInt8RowMax + 0.4f)));
    const Vec half_step = hn::Max(by_norm, by_max);
    const Vec multiplier = hn::Ceil(clamp_min(1, hn::Max(half_step, hn::Shuffle1032(half_step))));
    store(hn::Div(per_scale, multiplier), per_unit + first);
    const Vec rounded = round_scaled(multiplier, splat(1));
    const Lanes k_groups(join_low_halves(rounded, rounded));
    for (int lane = 0; lane < kLanes; lane += 4)
      multipliers[(first + lane) / 4] = std::bit_cast<KGroup>(k_groups.values[lane]);
  }
}

}  // namespace DIECAST_NAMESPACE::HWY_NAMESPACE
