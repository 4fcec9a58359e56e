// The dot product of K groups for each operand type: dot(a, b, sum) adds each lane's dot product to `sum`.
// Highway 1.0.3 lacks the dot-product instructions, so each architecture has a file of them.
namespace DIECAST_NAMESPACE::HWY_NAMESPACE {

// The operand and accumulator layout of a dot-product instruction.
enum class Form {
  kPerLane,  // one accumulator in each lane
  kLanes,    // the same, but `a` is a Lane: one K group of a vector, which the instruction broadcasts
  kHalves,   // two int16 accumulators in each lane, which are widened after kInt8SegmentLength K groups
  kSquares,  // a 2×2 block of accumulators. An operand has two K groups of one row or column, then two of the
             // other
};

struct PerLane {
  static constexpr Form kForm = Form::kPerLane;
};

template <int kIndex>
struct Lane {
  Vec k_groups;
};

struct F32 : PerLane {
  static HWY_INLINE Vec dot(Vec a, Vec b, Vec sum) { return hn::MulAdd(a, b, sum); }
};

struct Bf16 : PerLane {
  static HWY_INLINE Vec dot(Vec a, Vec b, Vec sum) {
    const auto low = [](Vec x) { return as_floats(hn::ShiftLeft<16>(as_uints(x))); };
    const auto high = [](Vec x) { return as_floats(hn::And(as_uints(x), hn::Set(Uints(), 0xffff0000))); };
    return hn::MulAdd(low(a), low(b), hn::MulAdd(high(a), high(b), sum));
  }
};

}  // namespace DIECAST_NAMESPACE::HWY_NAMESPACE

// Each of these defines:
//  - Int16, whose accumulators wrap, and Int8, whose lhs rows are scaled to kMaxValue and offset by kZero;
//  - with_extension<Type>(body), which calls body(Math()) and returns true if the CPU has a faster
//    instruction for the type than Highway's target implies.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
#include "dot_x86-inl.h"
#elif HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_EMU128
#include "dot_arm-inl.h"
#else
#include "dot_portable-inl.h"
#endif

namespace DIECAST_NAMESPACE::HWY_NAMESPACE {

template <Operand Type>
using Arithmetic = std::tuple_element_t<static_cast<int>(Type), std::tuple<F32, Bf16, Int16, Int8>>;

// Calls body(Math()) with this CPU's fastest arithmetic for the type.
template <Operand Type>
void with_arithmetic(auto body) {
  if (!with_extension<Type>(body)) body(Arithmetic<Type>());
}

// Adds operands elementwise, for Winograd's inner product.
HWY_INLINE Vec add_operands(F32, Vec a, Vec b) { return hn::Add(a, b); }
HWY_INLINE Vec add_operands(Int16, Vec a, Vec b) { return as_floats(hn::Add(as_halves(a), as_halves(b))); }

// The dot product of two rows, as per-lane partial sums.
template <int Width, class Math = F32>
HWY_INLINE Vec dot(const float* a, const float* b) {
  Vec sum = zeros();
  for_vectors<Width>([&](int i, auto n) { sum = Math::dot(load(a + i, n), load(b + i, n), sum); });
  return sum;
}

}  // namespace DIECAST_NAMESPACE::HWY_NAMESPACE
