// The dot products of AArch64. See dot-inl.h. Those of its extensions are assembly, so that one build serves
// CPUs with and without them.
namespace DIECAST_NAMESPACE::HWY_NAMESPACE {

// Deinterleaves four int16 pairs.
HWY_INLINE int16x8_t firsts_then_seconds(Vec k_groups) {
  constexpr uint8x16_t kBytes = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
  return vreinterpretq_s16_u8(vqtbl1q_u8(vreinterpretq_u8_f32(k_groups.raw), kBytes));
}

struct Int16 : PerLane {
  // Arm's own cores multiply integers in only half of their vector pipes.
  static constexpr bool kBeatsF32 = false;

  static HWY_INLINE Vec dot(Vec a, Vec b, Vec sum) {
    const int16x8_t left = firsts_then_seconds(a), right = firsts_then_seconds(b);
    const int32x4_t half = vmlal_s16(as_ints(sum).raw, vget_low_s16(left), vget_low_s16(right));
    return as_floats(IntVec(vmlal_high_s16(half, left, right)));
  }
};

struct Int8 : PerLane {
  static constexpr int kZero = 0;
  static constexpr float kMaxValue = 127.4f;

  static HWY_INLINE Vec dot(Vec a, Vec b, Vec sum) {
    const int8x16_t left = vreinterpretq_s8_f32(a.raw), right = vreinterpretq_s8_f32(b.raw);
    const int16x8_t low = vmull_s8(vget_low_s8(left), vget_low_s8(right));
    return as_floats(IntVec(vpadalq_s16(as_ints(sum).raw, vpaddq_s16(low, vmull_high_s8(left, right)))));
  }
};

// Emits an instruction by its opcode. An assembler accepts an extension's mnemonic only after a directive
// that would change the architecture of the rest of the file.
template <std::uint32_t kOpcode>
HWY_INLINE Vec accumulate(Vec sum, Vec first, Vec second) {
  asm(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
      ".set .Lnumber_of_v\\n, \\n\n"
      ".endr\n"
      ".inst %c3 | .Lnumber_of_%0 | (.Lnumber_of_%1 << 5) | (.Lnumber_of_%2 << 16)"
      : "+w"(sum.raw)
      : "w"(first.raw), "w"(second.raw), "i"(kOpcode));
  return sum;
}

// One load of four lhs K groups reduces the instruction count, which limits cores with a small decode width.
struct ByLanes {
  static constexpr Form kForm = Form::kLanes;
};

struct Fmla : ByLanes {
  template <int kIndex>
  static HWY_INLINE Vec dot(Lane<kIndex> a, Vec b, Vec sum) {
    asm("fmla %0.4s, %1.4s, %2.s[%c3]" : "+w"(sum.raw) : "w"(b.raw), "w"(a.k_groups.raw), "i"(kIndex));
    return sum;
  }
};

struct Smlal : ByLanes {
  template <int kIndex>
  static HWY_INLINE Vec dot(Lane<kIndex> a, Vec b, Vec sum) {
    asm("smlal %0.4s, %1.4h, %2.h[%c3]\n"
        "smlal2 %0.4s, %1.8h, %2.h[%c3 + 1]"
        : "+w"(sum.raw)
        : "w"(firsts_then_seconds(b)), "x"(a.k_groups.raw), "i"(2 * kIndex));
    return sum;
  }
};

struct Sdot : ByLanes {
  template <int kIndex>
  static HWY_INLINE Vec dot(Lane<kIndex> a, Vec b, Vec sum) {
    return accumulate<0x4f80e000 | (kIndex % 2 << 21) | (kIndex / 2 << 11)>(sum, b, a.k_groups);
  }
};

template <std::uint32_t kOpcode>
struct InSquares {
  static constexpr Form kForm = Form::kSquares;
  static HWY_INLINE Vec dot(Vec a, Vec b, Vec sum) { return accumulate<kOpcode>(sum, a, b); }
};
using Smmla = InSquares<0x4e80a400>;
using Bfmmla = InSquares<0x6e40ec00>;

template <Operand Type>
bool with_extension([[maybe_unused]] auto body) {
  const auto take = [&](bool is_supported, auto math) {
    if (is_supported) body(math);
    return is_supported;
  };
  if constexpr (Type == Operand::kF32) return take(true, Fmla());
  if constexpr (Type == Operand::kInt16) return take(true, Smlal());
  if constexpr (Type == Operand::kBf16) return take(::getauxval(AT_HWCAP2) & HWCAP2_BF16, Bfmmla());
  if constexpr (Type == Operand::kInt8) {
    return take(::getauxval(AT_HWCAP2) & HWCAP2_I8MM, Smmla()) ||
           take(::getauxval(AT_HWCAP) & HWCAP_ASIMDDP, Sdot());
  }
}

}  // namespace DIECAST_NAMESPACE::HWY_NAMESPACE
