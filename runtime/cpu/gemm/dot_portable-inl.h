// Integer dot products for any CPU, on lanes of 32 bits. See dot-inl.h.
namespace DIECAST_NAMESPACE::HWY_NAMESPACE {

// For signed operands of `Bits` bits.
template <int Bits, int First = 0>
HWY_INLINE Vec widening_dot(Vec a, Vec b, Vec sum) {
  const auto operand = [](Vec x) {
    return as_uints(hn::ShiftRight<32 - Bits>(as_ints(hn::ShiftLeft<First>(as_uints(x)))));
  };
  sum = as_floats(hn::Add(as_uints(sum), hn::Mul(operand(a), operand(b))));
  if constexpr (First + Bits < 32) return widening_dot<Bits, First + Bits>(a, b, sum);
  return sum;
}

struct Int16 : PerLane {
  static constexpr bool kBeatsF32 = false;
  static HWY_INLINE Vec dot(Vec a, Vec b, Vec sum) { return widening_dot<16>(a, b, sum); }
};

struct Int8 : PerLane {
  static constexpr int kZero = 0;
  static constexpr float kMaxValue = 127.4f;
  static HWY_INLINE Vec dot(Vec a, Vec b, Vec sum) { return widening_dot<8>(a, b, sum); }
};

template <Operand>
bool with_extension(auto) {
  return false;
}

}  // namespace DIECAST_NAMESPACE::HWY_NAMESPACE
