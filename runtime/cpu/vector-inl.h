// Vector types, and helpers to iterate over, reduce and transpose rows.
namespace DIECAST_NAMESPACE::HWY_NAMESPACE {

namespace hn = ::hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, kNr>;
using Ints = hn::RebindToSigned<Floats>;
using Uints = hn::RebindToUnsigned<Floats>;
using Halves = hn::Repartition<std::int16_t, Floats>;
using Vec = hn::Vec<Floats>;
using IntVec = hn::Vec<Ints>;
using UintVec = hn::Vec<Uints>;

inline constexpr int kLanes = static_cast<int>(hn::MaxLanes(Floats()));
inline constexpr int kRegisters = kLanes == 16 || HWY_ARCH_ARM_A64 ? 32 : 16;
inline constexpr float kLowest = -3.4028235e38f;

template <int N>
using Constant = std::integral_constant<int, N>;

HWY_INLINE Vec splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vec zeros() { return hn::Zero(Floats()); }
HWY_INLINE Vec as_floats(auto bits) { return hn::BitCast(Floats(), bits); }
HWY_INLINE IntVec as_ints(auto bits) { return hn::BitCast(Ints(), bits); }
HWY_INLINE UintVec as_uints(auto bits) { return hn::BitCast(Uints(), bits); }
HWY_INLINE hn::Vec<Halves> as_halves(auto bits) { return hn::BitCast(Halves(), bits); }

// Touches only the first N floats, and gives zero in the other lanes.
template <int N = kLanes>
HWY_INLINE Vec load(const float* from, Constant<N> = {}) {
  if constexpr (N == kLanes) {
    return hn::LoadU(Floats(), from);
  } else if constexpr (!HWY_MEM_OPS_MIGHT_FAULT) {
    return hn::MaskedLoad(hn::FirstN(Floats(), N), Floats(), from);
  } else {
    float lanes[kLanes] = {};
    std::memcpy(lanes, from, N * sizeof(float));
    return hn::LoadU(Floats(), lanes);
  }
}

template <int N = kLanes>
HWY_INLINE void store(Vec value, float* to, Constant<N> = {}) {
  if constexpr (N == kLanes) {
    hn::StoreU(value, Floats(), to);
  } else if constexpr (!HWY_MEM_OPS_MIGHT_FAULT) {
    hn::BlendedStore(value, hn::FirstN(Floats(), N), Floats(), to);
  } else {
    float lanes[kLanes];
    hn::StoreU(value, Floats(), lanes);
    std::memcpy(to, lanes, N * sizeof(float));
  }
}

// K groups of any type are held in float vectors. In memory they always have the type KGroup.
HWY_INLINE Vec load_k_groups(const KGroup* from) { return as_floats(hn::LoadU(Uints(), from)); }
HWY_INLINE void store_k_groups(Vec k_groups, KGroup* to) { hn::StoreU(as_uints(k_groups), Uints(), to); }
HWY_INLINE Vec broadcast_k_group(const KGroup* from) {
  float bits;
  std::memcpy(&bits, from, sizeof(bits));
  return splat(bits);
}

// Replaces the lanes from N on.
template <int N>
HWY_INLINE Vec first_lanes(Vec value, Constant<N>, Vec others) {
  if constexpr (N == kLanes) return value;
  return hn::IfThenElse(hn::FirstN(Floats(), N), value, others);
}

// Calls body(offset, lanes) for each vector of a row. `lanes` is a Constant for load and store.
template <int Width, int Unroll = 4>
HWY_INLINE void for_vectors(auto body) {
  constexpr int kFull = Width / kLanes * kLanes;
  if constexpr (Unroll == 1) {
#pragma GCC unroll 1
    for (int offset = 0; offset < kFull; offset += kLanes) body(offset, Constant<kLanes>());
  } else {
#pragma GCC unroll 4
    for (int offset = 0; offset < kFull; offset += kLanes) body(offset, Constant<kLanes>());
  }
  if constexpr (kFull < Width) body(kFull, Constant<Width - kFull>());
}

// Prefetches rows that will be needed soon. The hardware does so only for contiguous memory.
template <int Width, class T>
HWY_INLINE void prefetch(Rows<Width, T> rows) {
  for (int r = 0; r < rows.count; ++r) {
#pragma GCC unroll 4
    for (int i = 0; i < Width; i += 16) __builtin_prefetch(rows[r] + i, 0, 2);
  }
}

// Calls body(Constant<count>()), for a count from 1 to Max.
template <int Max>
void with_constant(int count, auto body) {
  if constexpr (Max > 1) {
    if (count < Max) return with_constant<Max - 1>(count, body);
  }
  body(Constant<Max>());
}

// Calls body(first, Constant<size>()) for nearly equal tiles of at most Max, which cover Count.
template <int Count, int Max>
void for_even_tiles(auto body) {
  constexpr int kTiles = ceil_div(Count, Max), kSize = Count / kTiles,
                kInLarger = Count % kTiles * (kSize + 1);
  if constexpr (kInLarger > 0) {
    for (int first = 0; first < kInLarger; first += kSize + 1) body(first, Constant<kSize + 1>());
  }
  for (int first = kInLarger; first < Count; first += kSize) body(first, Constant<kSize>());
}

// The same for a run-time count. The remainder uses tiles of halving size, to keep the code small.
template <int Size>
void for_tiles(int count, auto body, int first = 0) {
  for (; first + Size <= count; first += Size) body(first, Constant<Size>());
  if constexpr (Size > 1) for_tiles<Size / 2>(count, body, first);
}

// The same for an idempotent body, with two tile sizes instead of all powers of two: a remainder of over two
// rows is one more full tile, which overlaps the previous one.
template <int Size>
void for_overlapping_tiles(int count, auto body) {
  int first = 0;
  for (; count >= Size && first + 2 < count; first += Size)
    body(std::min(first, count - Size), Constant<Size>());
  for (; first < count; ++first) body(first, Constant<1>());
}

// term(0) + term(1) + ... Partial sums keep the rounding error of a long sum small.
HWY_INLINE Vec compute_sum(int count, auto term) {
  Vec total = zeros();
  for (const Range run : Chunks({0, count}, 64)) {
    Vec sum = zeros();
    for (int i = run.first; i < run.end(); ++i) sum = hn::Add(sum, term(i));
    total = hn::Add(total, sum);
  }
  return total;
}

struct Sum {
  HWY_INLINE Vec operator()(Vec a, Vec b) const { return hn::Add(a, b); }
};
struct Maximum {
  HWY_INLINE Vec operator()(Vec a, Vec b) const { return hn::Max(a, b); }
};

// One vector for each of kLanes rows. Reducing them together takes three instructions per row instead of
// eight, and yields the results as one vector.
class PerRow {
 public:
  // Only the first `rows` need to be set.
  HWY_INLINE explicit PerRow(int rows) {
    for (int row = rows; row < kLanes; ++row) vectors_[row] = splat(1);
  }

  HWY_INLINE Vec& operator[](int row) { return vectors_[row]; }

  // Lane r of the result combines the lanes of row r.
  template <int First = 0, int Count = kLanes>
  HWY_INLINE Vec reduce(auto combine) const {
    if constexpr (Count == 1) {
      return vectors_[First];
    } else {
      const Vec low = reduce<First, Count / 2>(combine), high = reduce<First + Count / 2, Count / 2>(combine);
      return combine(hn::ConcatEven(Floats(), high, low), hn::ConcatOdd(Floats(), high, low));
    }
  }

 private:
  Vec vectors_[kLanes];
};

// A vector in memory, for use lane by lane.
struct Lanes {
  HWY_INLINE explicit Lanes(Vec vector) { store(vector, values); }
  HWY_INLINE Vec operator[](int lane) const { return splat(values[lane]); }
  alignas(64) float values[kLanes];
};

HWY_INLINE void transpose(Vec (&square)[kLanes]) {
  DIECAST_UNROLL
  for (int round = 0; round < std::countr_zero(unsigned{kLanes}); ++round) {
    Vec next[kLanes];
    DIECAST_UNROLL
    for (int i = 0; i < kLanes / 2; ++i) {
      next[i] = hn::ConcatEven(Floats(), square[2 * i + 1], square[2 * i]);
      next[i + kLanes / 2] = hn::ConcatOdd(Floats(), square[2 * i + 1], square[2 * i]);
    }
    DIECAST_UNROLL
    for (int i = 0; i < kLanes; ++i) square[i] = next[i];
  }
}

// Transposes the square whose rows are get(0), get(1), ... and calls put(i, row) for each row of the result.
HWY_INLINE void transpose(auto get, auto put) {
  Vec square[kLanes];
  DIECAST_UNROLL
  for (int i = 0; i < kLanes; ++i) square[i] = get(i);
  transpose(square);
  DIECAST_UNROLL
  for (int i = 0; i < kLanes; ++i) put(i, square[i]);
}

}  // namespace DIECAST_NAMESPACE::HWY_NAMESPACE
