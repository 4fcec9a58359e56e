// The Hadamard rotation that spreads a row's outliers before int8 quantization. See layout.h.
namespace DIECAST_NAMESPACE::HWY_NAMESPACE {

// The stages of the transform within a vector, between the lanes that are Distance apart and farther.
template <int Distance>
HWY_INLINE Vec butterfly_lanes(Vec x) {
  alignas(64) static constexpr auto kSecondIsNegative = [] {
    std::array<float, kNr> signs{};
    for (int lane = 0; lane < kNr; ++lane) signs[lane] = lane & Distance ? -1 : 1;
    return signs;
  }();
  const auto partners = [](auto lanes) {
    if constexpr (Distance == 1) return hn::Shuffle2301(lanes);
    if constexpr (Distance == 2) return hn::Shuffle1032(lanes);
    if constexpr (Distance == 4) return hn::SwapAdjacentBlocks(lanes);
    if constexpr (Distance == 8) return hn::ConcatLowerUpper(Floats(), lanes, lanes);
  };
  const Vec results = hn::MulAdd(x, load(kSecondIsNegative.data()), partners(x));
  if constexpr (2 * Distance < kLanes) return butterfly_lanes<2 * Distance>(results);
  return results;
}

// The remaining stages, between the vectors that are Distance apart and farther.
template <int Distance, int Count>
HWY_INLINE void butterfly_vectors(Vec (&x)[Count]) {
  if constexpr (Distance < Count) {
    DIECAST_UNROLL
    for (int v = 0; v < Count; ++v) {
      if (v & Distance) continue;
      const Vec sum = hn::Add(x[v], x[v | Distance]);
      x[v | Distance] = hn::Sub(x[v], x[v | Distance]);
      x[v] = sum;
    }
    butterfly_vectors<2 * Distance>(x);
  }
}

// Calls put(offset, vector) for the rotated row, whose width is Depth rounded up to kNr. Each Hadamard block
// is read before any of it is written.
template <int Depth, int First = 0>
HWY_INLINE void rotate(const float* row, auto put) {
  constexpr int kLeft = round_up(Depth, kNr) - First;
  constexpr int kSize = get_hadamard_size(kLeft);
  // A block whose last vectors are partial or empty is a separate instantiation.
  constexpr int kFilled = std::min(Depth - First, kSize);
  constexpr int kEnd = First + std::max(1, (Depth - First) / kSize) * kSize;
  const Vec scale = splat(rotation_scale(kSize));
  for (int first = First; first < kEnd; first += kSize) {
    Vec x[kSize / kLanes];
    DIECAST_UNROLL
    for (int v = 0; v < kSize / kLanes; ++v) {
      const int at = first + v * kLanes;
      x[v] = zeros();
      if (v < kFilled / kLanes) x[v] = load(row + at);
      if constexpr (kFilled % kLanes != 0) {
        if (v == kFilled / kLanes) x[v] = load(row + at, Constant<kFilled % kLanes>());
      }
      x[v] = butterfly_lanes<1>(hn::Mul(x[v], hn::Xor(scale, load(&kSignBits[at]))));
    }
    butterfly_vectors<1>(x);
    DIECAST_UNROLL
    for (int v = 0; v < kSize / kLanes; ++v) put(first + v * kLanes, x[v]);
  }
  if constexpr (kEnd < Depth) rotate<Depth, kEnd>(row, put);
}

}  // namespace DIECAST_NAMESPACE::HWY_NAMESPACE
