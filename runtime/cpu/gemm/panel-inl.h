// The GEMM micro-kernels: a tile of packed lhs rows times a panel of packed columns, for each Form. They are
// separate from the epilogue, so that all layers of one depth share their code and the registers hold nothing
// else.
namespace DIECAST_NAMESPACE::HWY_NAMESPACE {

// mr, the rows of a register tile. With 32 registers: 20 accumulators, 8 vectors of weights, 2 of activations
// and 2 for Winograd's additions. With 16, a form that needs none for pairs or for widening fits two more
// rows. Direct f32 on AVX-512 has one more too, because L2 bandwidth for the weights limits it before the FMA
// units do.
template <class Math>
constexpr int get_mr(bool paired) {
  if (Math::kForm == Form::kSquares) return 24;
  if (kLanes == 16 && std::is_same_v<Math, F32> && !paired) return 6;
  if (kRegisters == 32) return 5;
  return paired || std::is_same_v<Math, Bf16> ? 4 : 6;
}
inline constexpr int kTileVectors = kRegisters == 32 ? 4 : 2;
inline constexpr int kTileColumns = kTileVectors * kLanes;

// The accumulators of one row of a tile.
using RowAccumulators = Vec[kTileVectors];

// Prefetches the next panel's weights while a tile computes. It advances once for every three K groups.
struct Prefetch {
  std::uintptr_t next;  // not a pointer, because it may point past the weights
  std::size_t step;

  HWY_INLINE void advance() {
    __builtin_prefetch(reinterpret_cast<const void*>(next), 0, 2);
    next += step;
  }
};

// K group k of column vector v, in the micro-panels that start at `b`.
template <int kGroupCount>
HWY_INLINE const KGroup* get_column_address(const KGroup* b, int k, int v) {
  constexpr int kMicroPanelStride = (kGroupCount + 2) * kNr;
  return b + v * kLanes / kNr * kMicroPanelStride + k * kNr + v * kLanes % kNr;
}

template <int kGroupCount>
HWY_INLINE Vec load_columns(const KGroup* b, int k, int v) {
  return load_k_groups(get_column_address<kGroupCount>(b, k, v));
}

// Whether a tile consumes weights faster than the hardware prefetcher brings them to the L1 cache.
template <class Math>
constexpr bool needs_l1_prefetch(bool paired, int k_groups) {
  if (!std::is_same_v<Math, F32>) return false;
  if (kLanes == 16) return !paired;
  return kRegisters == 16 && k_groups > 256;
}

template <class Math, bool kPair, int R, int V, class Lhs>
DIECAST_KERNEL void multiply_tile(const KGroup* a, const KGroup* b, Prefetch prefetch,
                                  RowAccumulators* accumulators) {
  constexpr int kGroupCount = Lhs::kGroupCount;
  constexpr bool kHasWinogradLayout = has_winograd_layout(Lhs::kType);
  const KGroup* single = a + (kHasWinogradLayout ? count_paired_k_groups(kGroupCount) : 2);
  const auto in_pairs = [&](int r, int k) { return broadcast_k_group(&a[r * Lhs::kStride + k]); };
  const auto singles = [&](int r, int) { return broadcast_k_group(&single[r * Lhs::kStride]); };
  const auto columns = [&](int k, int v) { return load_columns<kGroupCount>(b, k, v); };
  Tile<R, V, Math> tile;
// Each iteration takes two K groups that can form a pair, and a single one: see get_packed_k_index().
#pragma GCC unroll 1
  for (int triple = 0; triple < kGroupCount / 3; ++triple) {
    prefetch.advance();
    if constexpr (needs_l1_prefetch<Math>(kPair, kGroupCount)) {
      DIECAST_UNROLL
      for (int v = 0; v < V; v += kNr / kLanes) {
        DIECAST_UNROLL
        for (int k = 6; k < 9; ++k) __builtin_prefetch(get_column_address<kGroupCount>(b, k, v));
      }
    }
    if constexpr (kPair) {
      tile.multiply_add_pair(0, in_pairs, columns);
    } else {
      tile.multiply_add(0, in_pairs, columns);
      tile.multiply_add(1, in_pairs, columns);
    }
    tile.multiply_add(2, singles, columns);
    a += kHasWinogradLayout ? 2 : 3;
    single += kHasWinogradLayout ? 1 : 3;
    b += 3 * kNr;
  }
  if constexpr (!kHasWinogradLayout) single = a;
  for (int k = 0; k < kGroupCount % 3; ++k) {
    tile.multiply_add(k, singles, columns);
    single += 1;
  }
  tile.each([&](int r, int v, Vec accumulator) { accumulators[r][v] = accumulator; });
}

// Accumulates `Count` K groups from `First` on, four at a time. Their packed indices must have a period of
// four: see get_packed_k_index().
template <int First, int Count, class Lhs, int R, int V, class Math>
HWY_INLINE void add_lanes(Tile<R, V, Math>& tile, const KGroup* a, const KGroup* b, Prefetch& prefetch) {
  constexpr int kGroupCount = Lhs::kGroupCount;
  constexpr auto get_index = [](int k) {
    return has_winograd_layout(Lhs::kType) ? get_packed_k_index(First + k, kGroupCount) : First + k;
  };
  const auto add_first = [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    Vec k_groups[R];
    DIECAST_UNROLL
    for (int r = 0; r < R; ++r) k_groups[r] = load_k_groups(a + r * Lhs::kStride + First);
    const auto columns = [&](int k, int v) { return load_columns<kGroupCount>(b, k, v); };
    (tile.multiply_add(
         get_index(kIndex), [&](int r, int) { return Lane<kIndex>{k_groups[r]}; }, columns),
     ...);
  };
#pragma GCC unroll 1
  for (int four = 0; four < Count / 4; ++four) {
    prefetch.advance();
    add_first(std::make_integer_sequence<int, 4>());
    a += 4;
    b += 2 * (get_index(2) - get_index(0)) * kNr;
  }
  if constexpr (Count % 4 != 0) add_first(std::make_integer_sequence<int, Count % 4>());
}

template <class Math, int R, int V, class Lhs>
DIECAST_KERNEL void multiply_tile_by_lanes(const KGroup* a, const KGroup* b, Prefetch prefetch,
                                           RowAccumulators* accumulators) {
  constexpr int kGroupCount = Lhs::kGroupCount;
  constexpr int kPaired = has_winograd_layout(Lhs::kType) ? count_paired_k_groups(kGroupCount) : 0,
                kInTriples = kPaired / 2 * 3;
  Tile<R, V, Math> tile;
  add_lanes<0, kPaired, Lhs>(tile, a, b, prefetch);
  add_lanes<kPaired, kInTriples - kPaired, Lhs>(tile, a, b, prefetch);
  add_lanes<kInTriples, kGroupCount - kInTriples, Lhs>(tile, a, b, prefetch);
  tile.each([&](int r, int v, Vec accumulator) { accumulators[r][v] = accumulator; });
}

// Each segment's int16 accumulators start at minus the contribution of the lhs zero point, and wrap back into
// range.
template <class Math, int V, int kGroupCount>
DIECAST_KERNEL void write_segment_offsets(const KGroup* b, RowAccumulators* offsets) {
  constexpr int kSegments = count_int8_segments(kGroupCount);
  const Vec offset = as_floats(hn::Set(Uints(), Math::kZero * 0x01010101U));
  for (int segment = 0; segment < kSegments; ++segment) {
    Tile<1, V, Math> tile;
    for (int k = segment; k < kGroupCount; k += kSegments)
      tile.multiply_add(
          k, [&](int, int) { return offset; },
          [&](int, int v) { return load_columns<kGroupCount>(b, k, v); });
    tile.each([&](int, int v, Vec accumulator) {
      offsets[segment][v] = as_floats(hn::Neg(as_halves(accumulator)));
    });
  }
}

template <class Math, int R, int V, class Lhs>
DIECAST_KERNEL void multiply_tile_in_halves(const KGroup* a, const KGroup* b, const RowAccumulators* offsets,
                                            Prefetch prefetch, RowAccumulators* accumulators) {
  constexpr int kGroupCount = Lhs::kGroupCount, kSegments = count_int8_segments(kGroupCount);
  const auto rows = [&](int r, int k) { return broadcast_k_group(&a[r * Lhs::kStride + k]); };
  const auto columns = [&](int k, int v) { return load_columns<kGroupCount>(b, k, v); };
  Tile<R, V, Math> tile;
  Tile<R, V, Int16> widened;
#pragma GCC unroll 1
  for (int segment = 0; segment < kSegments; ++segment) {
    DIECAST_UNROLL
    for (int i = 0; i < ceil_div(kGroupCount / 3, kSegments); ++i) prefetch.advance();
    tile.each([&](int, int v, Vec& accumulator) { accumulator = offsets[segment][v]; });
    DIECAST_UNROLL
    for (int i = 0; i < kGroupCount / kSegments; ++i) tile.multiply_add(i * kSegments, rows, columns);
    if (segment < kGroupCount % kSegments)
      tile.multiply_add(kGroupCount / kSegments * kSegments, rows, columns);
    widened.each([&](int r, int v, Vec& accumulator) {
      accumulator = Int16::dot(tile.accumulators[r][v], rows(r, kGroupCount), accumulator);
    });
    a += 1;
    b += kNr;
  }
  widened.each([&](int r, int v, Vec accumulator) { accumulators[r][v] = accumulator; });
}

// For R interleaved pairs of rows. It takes one vector of columns at a time, which amortizes interleaving
// each column's two K groups over many rows.
template <class Math, int R, int V, class Lhs>
DIECAST_KERNEL void multiply_tile_in_squares(const KGroup* a, const KGroup* b, Prefetch prefetch,
                                             RowAccumulators* accumulators) {
  constexpr int kGroupCount = Lhs::kGroupCount, kRound = 3 * kTileVectors;
  for (int v = 0; v < V; ++v) {
    Tile<R, 2, Math> tile;
    const KGroup *rows = a, *columns = b + v * kLanes;
    const auto add_k_groups = [&]<int kCount>(Constant<kCount>) {
      DIECAST_UNROLL
      for (int k = 0; k < kCount; k += 2) {
        const Vec first = load_k_groups(columns + k * kNr);
        const Vec second = k + 1 < kCount ? load_k_groups(columns + (k + 1) * kNr) : zeros();
        const Vec halves[2] = {hn::InterleaveLower(Floats(), first, second),
                               hn::InterleaveUpper(Floats(), first, second)};
        tile.multiply_add(
            k, [&](int r, int) { return load_k_groups(rows + 2 * (r * Lhs::kStride + k)); },
            [&](int, int half) { return halves[half]; });
      }
      rows += 2 * kCount;
      columns += kCount * kNr;
    };
#pragma GCC unroll 1
    for (int round = 0; round < kGroupCount / kRound; ++round) {
      prefetch.advance();
      add_k_groups(Constant<kRound>());
    }
    add_k_groups(Constant<kGroupCount % kRound>());
    DIECAST_UNROLL
    for (int r = 0; r < R; ++r) {
      accumulators[2 * r][v] =
          hn::ConcatLowerLower(Floats(), tile.accumulators[r][1], tile.accumulators[r][0]);
      accumulators[2 * r + 1][v] =
          hn::ConcatUpperUpper(Floats(), tile.accumulators[r][1], tile.accumulators[r][0]);
    }
  }
}

// V vectors of packed columns, which multiply all rows, one tile at a time.
template <class Math, int V, class Lhs>
class Panel {
 public:
  static constexpr int kMaxRows = get_mr<Math>(false);

  // Prefetches the `next_bytes` that start `next_bytes` after `weights`.
  Panel(const KGroup* weights, std::size_t next_bytes, int rows) : weights_(weights) {
    const std::size_t steps = std::size_t{1} * std::max(1, kGroupCount / 3) * ceil_div(rows, kMaxRows);
    prefetch_ = {reinterpret_cast<std::uintptr_t>(weights) + next_bytes,
                 std::min<std::size_t>(64, next_bytes / steps + 1)};
    if constexpr (Math::kForm == Form::kHalves)
      write_segment_offsets<Math, V, kGroupCount>(weights, segment_offsets_);
  }

  // For at most get_mr() rows. With `paired`, by Winograd's inner product.
  void multiply(const KGroup* a, int rows, bool paired, RowAccumulators* accumulators) {
    if constexpr (Math::kForm == Form::kSquares) {
      with_constant<kMaxRows / 2>(ceil_div(rows, 2), [&](auto count) {
        multiply_tile_in_squares<Math, count, V, Lhs>(a, weights_, prefetch_, accumulators);
      });
    } else if constexpr (Math::kForm == Form::kHalves) {
      with_constant<kMaxRows>(rows, [&](auto count) {
        multiply_tile_in_halves<Math, count, V, Lhs>(a, weights_, segment_offsets_, prefetch_, accumulators);
      });
    } else if (Lhs::kUsesWinograd && paired) {
      if constexpr (Lhs::kUsesWinograd)
        multiply_k_groups<Arithmetic<Lhs::kType>, true>(a, rows, accumulators);
    } else if constexpr (Math::kForm == Form::kLanes) {
      with_constant<kMaxRows>(rows, [&](auto count) {
        multiply_tile_by_lanes<Math, count, V, Lhs>(a, weights_, prefetch_, accumulators);
      });
    } else {
      multiply_k_groups<Math, false>(a, rows, accumulators);
    }
    prefetch_.next += prefetch_.step * (kGroupCount / 3);
  }

 private:
  static constexpr int kGroupCount = Lhs::kGroupCount;

  template <class InUse, bool kPair>
  void multiply_k_groups(const KGroup* a, int rows, RowAccumulators* accumulators) const {
    with_constant<get_mr<InUse>(kPair)>(rows, [&](auto count) {
      multiply_tile<InUse, kPair, count, V, Lhs>(a, weights_, prefetch_, accumulators);
    });
  }

  const KGroup* weights_;
  Prefetch prefetch_;
  RowAccumulators segment_offsets_[Math::kForm == Form::kHalves ? count_int8_segments(kGroupCount) : 1];
};

}  // namespace DIECAST_NAMESPACE::HWY_NAMESPACE
