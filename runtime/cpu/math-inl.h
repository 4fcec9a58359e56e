// Exponentials and activations, accurate to f32. All of them propagate NaN.
namespace DIECAST_NAMESPACE::HWY_NAMESPACE {

inline constexpr float kLog2E = std::numbers::log2e_v<float>;
// Adding this rounds a float to an integer, which is then in the low mantissa bits.
inline constexpr float kRounder = 12582912;

// Highway leaves Max of a NaN to the target: x86 gives the second argument, and NEON gives NaN
// or the other argument, by instruction.
HWY_INLINE Vec clamp_min(float floor, Vec x) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET != HWY_EMU128) return hn::Max(splat(floor), x);
  return hn::IfThenElse(hn::Lt(x, splat(floor)), splat(floor), x);
}

HWY_INLINE Vec clamp_max(float ceiling, Vec x) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET != HWY_EMU128) return hn::Min(splat(ceiling), x);
  return hn::IfThenElse(hn::Gt(x, splat(ceiling)), splat(ceiling), x);
}

// Coefficients from the highest power down.
HWY_INLINE Vec polynomial(Vec x, float running_max, auto... others) {
  Vec sum = splat(running_max);
  ((sum = hn::MulAdd(sum, x, splat(others))), ...);
  return sum;
}

// 2^x = whole · 2^fraction, with the fraction in [-0.5, 0.5], for x in [-126, 128].
struct PowerOfTwo {
  Vec integer_power, fraction;

  HWY_INLINE explicit PowerOfTwo(Vec x) {
    const Vec biased = hn::Add(x, splat(kRounder + 127));
    integer_power = as_floats(hn::ShiftLeft<23>(as_uints(biased)));
    fraction = hn::Sub(x, hn::Sub(biased, splat(kRounder + 127)));
  }
};

// The minimax polynomial is within 1e-7.
HWY_INLINE Vec exp2_in_range(Vec x) {
  const PowerOfTwo power(x);
  return hn::Mul(power.integer_power, polynomial(power.fraction, 0.00132647366f, 0.00967151672f,
                                                 0.0555073358f, 0.240222424f, 0.693147004f, 1.0f));
}

// 2^x for x ≤ 0, clamped at 2^-64. That is negligible in a sum that includes 1, and keeps later
// multiplications clear of slow subnormal numbers.
HWY_INLINE Vec exp2_of_negative(Vec x) { return exp2_in_range(clamp_min(-64, x)); }
HWY_INLINE Vec exp_of_negative(Vec x) { return exp2_of_negative(hn::Mul(x, splat(kLog2E))); }
HWY_INLINE Vec exp(Vec x) { return exp2_of_negative(clamp_max(128, hn::Mul(x, splat(kLog2E)))); }

// x·Φ(x) = max(x, 0) − |x|·Φ(−|x|). The polynomial is a minimax fit of log2 Φ(−t) on [0, 6].
HWY_INLINE Vec gelu(Vec x) {
  const Vec t = clamp_max(6, hn::Abs(x));
  const Vec log_tail = polynomial(t, 6.46522722e-06f, -3.61654384e-05f, -0.00047952673f, 0.00747764157f,
                                  -0.0527530089f, -0.459136248f, -1.15111172f, -1.0f);
  return hn::NegMulAdd(t, exp2_in_range(log_tail), clamp_min(0, x));
}

HWY_INLINE Vec multiply_by_sigmoid(Vec x, Vec gate) {
  return hn::Div(x, hn::Add(splat(1), exp(hn::Neg(gate))));
}

// Near zero the exponential form would cancel, so the Taylor series takes over.
HWY_INLINE Vec tanh(Vec x) {
  const Vec near =
      hn::Mul(x, polynomial(hn::Mul(x, x), 62.0f / 2835, -17.0f / 315, 2.0f / 15, -1.0f / 3, 1.0f));
  const Vec far = hn::Sub(multiply_by_sigmoid(splat(2), hn::Add(x, x)), splat(1));
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0.3f)), near, far);
}

// Near zero, as in tanh(), the Taylor series takes over.
HWY_INLINE Vec elu(Vec x) {
  const Vec below = clamp_max(0, x);
  const Vec near = hn::Mul(below, polynomial(below, 1.0f / 40320, 1.0f / 5040, 1.0f / 720, 1.0f / 120,
                                             1.0f / 24, 1.0f / 6, 0.5f, 1.0f));
  const Vec far = hn::Sub(exp_of_negative(below), splat(1));
  return hn::Add(clamp_min(0, x), hn::IfThenElse(hn::Gt(below, splat(-0.5f)), near, far));
}

template <Activation kActivation>
HWY_INLINE Vec activate(Vec x) {
  using enum Activation;
  if constexpr (kActivation == kRelu) return clamp_min(0, x);
  if constexpr (kActivation == kGelu) return gelu(x);
  if constexpr (kActivation == kGeluTanh) {
    constexpr float kSlope = 1.5957691216f;  // 2·sqrt(2/π)
    return multiply_by_sigmoid(x, hn::Mul(x, polynomial(hn::Mul(x, x), 0.044715f * kSlope, kSlope)));
  }
  if constexpr (kActivation == kQuickGelu) return multiply_by_sigmoid(x, hn::Mul(x, splat(1.702f)));
  if constexpr (kActivation == kSilu) return multiply_by_sigmoid(x, x);
  if constexpr (kActivation == kTanh) return tanh(x);
  if constexpr (kActivation == kElu) return elu(x);
  if constexpr (kActivation == kExp) return exp(x);
  return x;
}

}  // namespace DIECAST_NAMESPACE::HWY_NAMESPACE
