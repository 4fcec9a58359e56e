// The dot products of AVX2 and AVX-512. See dot-inl.h. They are inline assembly, which keeps a tile's
// accumulators in fixed registers: see workarounds.h.
namespace DIECAST_NAMESPACE::HWY_NAMESPACE {

// Highway has VNNI only in a target that requires many other extensions. A native build can have it in the
// other two targets, as on Cascade Lake, Ice Lake, Zen 4 and Alder Lake. This prefix selects the
// instructions' encoding.
#if HWY_TARGET <= HWY_AVX3_DL || (HWY_TARGET == HWY_AVX3 && defined(__AVX512VNNI__))
#define DIECAST_VNNI ""
#elif HWY_TARGET == HWY_AVX2 && defined(__AVXVNNI__)
#define DIECAST_VNNI "%{vex%} "
#endif

struct Int16 : PerLane {
  static constexpr bool kBeatsF32 = true;

  static HWY_INLINE Vec dot(Vec a, Vec b, Vec sum) {
#ifdef DIECAST_VNNI
    asm(DIECAST_VNNI "vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
    Vec products;
    asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
        : "+v"(sum.raw), "=&v"(products.raw)
        : "v"(a.raw), "v"(b.raw));
#endif
    return sum;
  }
};

// The byte instructions take unsigned a and signed b.
#ifdef DIECAST_VNNI
struct Int8 : PerLane {
  static constexpr int kZero = kInt8Zero;
  static constexpr float kMaxValue = 127.4f;

  static HWY_INLINE Vec dot(Vec a, Vec b, Vec sum) {
    asm(DIECAST_VNNI "vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
};
#else
// Accumulates in int16, because widening each result would take a second multiplication.
struct Int8 {
  static constexpr Form kForm = Form::kHalves;
  static constexpr int kZero = kInt8RowMax;
  // Before each segment is divided by its multiplier. An accumulator has up to 16 inputs, whose norm is 4
  // times that of one.
  static constexpr float kMaxValue = kInt8Multiplier * kDeepInt8Norms.row / 4;

  static HWY_INLINE Vec dot(Vec a, Vec b, Vec sum) {
    Vec products;
    asm("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0"
        : "+v"(sum.raw), "=&v"(products.raw)
        : "v"(a.raw), "v"(b.raw));
    return sum;
  }
};
#endif
#undef DIECAST_VNNI

struct NativeBf16 : PerLane {
  static HWY_INLINE Vec dot(Vec a, Vec b, Vec sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
};

template <Operand Type>
bool with_extension([[maybe_unused]] auto body) {
  if constexpr (Type == Operand::kBf16 && HWY_TARGET <= HWY_AVX3) {
    if (__builtin_cpu_supports("avx512bf16")) {
      body(NativeBf16());
      return true;
    }
  }
  return false;
}

}  // namespace DIECAST_NAMESPACE::HWY_NAMESPACE
