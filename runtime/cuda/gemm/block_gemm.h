// The tiled, pipelined GEMM under large linears, convolutions, outer products and tied attention. A thread
// block computes one tile of lhs · rhsᵀ. It streams both operands through shared memory with cp.async,
// several stages ahead of the tensor cores.
#pragma once

#include "operands.h"

namespace DIECAST_NAMESPACE::cuda {

struct TileRanges {
  Range rows, columns;
};

// Returns tile `index` of a `rows` × `columns` output, in row-major order of the tiles.
template <GemmTile kShape>
DIECAST_DEVICE TileRanges get_tile_ranges(int index, int rows, int columns) {
  constexpr int kRows = kShape.rows, kColumns = kShape.columns;
  const int column_tiles = ceil_div(columns, kColumns);
  const int row = index / column_tiles * kRows, column = index % column_tiles * kColumns;
  return {{row, min(kRows, rows - row)}, {column, min(kColumns, columns - column)}};
}

// Needs kGemmThreads threads, and kShape.get_temporary() bytes of shared memory. T is the MMA's operand type.
template <GemmTile kShape, class T>
class BlockGemm {
 public:
  static constexpr int kDepth = kShape.get_stage_depth(sizeof(T));

  DIECAST_DEVICE explicit BlockGemm(TileRanges tile)
      : tile_(tile),
        thread_(thread_index()),
        warp_row_(warp_index() / 2 * kWarpRows),
        warp_column_(warp_index() % 2 * kWarpColumns) {}

  // Computes the tile's sum over `steps`, in units of kDepth along K. Elements outside an operand are zero.
  // Shared memory is free afterwards.
  template <class Lhs, class Rhs>
  DIECAST_DEVICE void multiply(const Lhs& lhs, const Rhs& rhs, Range steps) {
    const auto get_lhs_stage = [](int step) { return get_stage<Side::kLhs, Lhs>(step); };
    const auto get_rhs_stage = [](int step) { return get_stage<Side::kRhs, Rhs>(step); };
    const auto prefetch = [&](int step) {
      const int first_k = (steps.first + step) * kDepth;
      get_lhs_stage(step).load(lhs, tile_.rows.first, first_k, thread_, step < steps.count);
      get_rhs_stage(step).load(rhs, tile_.columns.first, first_k, thread_, step < steps.count);
      commit_copies();
    };
    const auto load_fragments = [&](int step, int k) {
      Fragments fragments;
      DIECAST_UNROLL
      for (int i = 0; i < kRowTiles; ++i)
        fragments.lhs[i] = get_lhs_stage(step).load_fragments(warp_row_ + i * kTile, k, thread_ % kLanes);
      DIECAST_UNROLL
      for (int j = 0; j < kColumnTiles; ++j) {
        fragments.rhs[j] = get_rhs_stage(step).load_fragments(warp_column_ + j * kTile, k, thread_ % kLanes);
      }
      return fragments;
    };

    DIECAST_UNROLL_UP_TO(1)
    for (int step = 0; step < kGemmStages - 1; ++step) prefetch(step);
    DIECAST_UNROLL_UP_TO(1)
    for (int step = 0; step < steps.count; ++step) {
      // After the barrier this stage is loaded, and no warp still reads the previous one.
      wait_for_copies<kGemmStages - 2>();
      __syncthreads();
      DIECAST_UNROLL
      for (int k = 0; k < kDepth; k += kTile) {
        const Fragments fragments = load_fragments(step, k);
        if (k == 0) prefetch(step + kGemmStages - 1);  // while the fragments are in flight
        accumulate(fragments);
      }
    }
    __syncthreads();
    make_contiguous();
  }

  // Overload for all of K, whose extent is `depth`.
  template <class Lhs, class Rhs>
  DIECAST_DEVICE void multiply(const Lhs& lhs, const Rhs& rhs, int depth) {
    multiply(lhs, rhs, Range{0, ceil_div(depth, kDepth)});
  }

  // Calls body(row, column, values) for the thread's groups of four adjacent columns, which may be outside
  // the output. Loads should have a pass of their own, since nvcc cannot move one above a store.
  template <class Body>
  DIECAST_DEVICE void for_each_vec4(Body body) {
    if (warp_row_ >= tile_.rows.count || warp_column_ >= tile_.columns.count) return;
    const int row = tile_.rows.first + warp_row_ + thread_ % kLanes / 4;
    const int column = tile_.columns.first + warp_column_ + thread_ % 2 * 8 + (thread_ & 2) * 2;
    DIECAST_UNROLL
    for (int i = 0; i < 2 * kRowTiles; ++i) {
      DIECAST_UNROLL
      for (int j = 0; j < kColumnTiles; ++j) {
        body(row + 8 * i, column + j * kTile, accumulators_[i / 2][j].rows[i % 2]);
      }
    }
  }

  template <class Out>
  DIECAST_DEVICE void store(const Out& out) {
    for_each_vec4([&](int row, int column, Vec4<float> values) { scatter_vec4(values, out, row, column); });
  }

 private:
  static constexpr int kWarpRows = kShape.rows / 2, kWarpColumns = kShape.columns / 2;
  static constexpr int kRowTiles = kWarpRows / kTile, kColumnTiles = kWarpColumns / kTile;

  struct Fragments {
    Tile<T> lhs[kRowTiles], rhs[kColumnTiles];
  };

  template <Side kSide, class Operand>
  static DIECAST_DEVICE auto get_stage(unsigned step) {
    constexpr int kExtent = kSide == Side::kLhs ? kShape.rows : kShape.columns;
    constexpr unsigned kOffset = kSide == Side::kLhs ? 0 : kShape.get_operand_bytes(kShape.rows, sizeof(T));
    constexpr unsigned kStageBytes = kShape.get_stage_bytes(sizeof(T));
    std::byte* const start = shared_memory() + step % kGemmStages * kStageBytes + kOffset;
    return OperandStage<kSide, kExtent, kDepth, T, kIsTransposed<Operand>>{reinterpret_cast<T*>(start)};
  }

  DIECAST_DEVICE void accumulate(const Fragments& fragments) {
    DIECAST_UNROLL
    for (int i = 0; i < kRowTiles; ++i) {
      DIECAST_UNROLL
      for (int j = 0; j < kColumnTiles; ++j)
        multiply_add(accumulators_[i][j], fragments.lhs[i], fragments.rhs[j]);
    }
  }

  // An accumulator fragment has columns 2t, 2t + 1, 2t + 8 and 2t + 9. Adjacent lanes exchange a pair, so
  // that each has four adjacent columns.
  DIECAST_DEVICE void make_contiguous() {
    const bool is_odd = thread_ % 2 != 0;
    for_each_vec4([&](int, int, Vec4<float>& x) {
      DIECAST_UNROLL
      for (int i = 0; i < 2; ++i) {
        const float received = shuffle_xor(is_odd ? x.at[i] : x.at[i + 2], 1);
        x.at[i] = is_odd ? received : x.at[i];
        x.at[i + 2] = is_odd ? x.at[i + 2] : received;
      }
    });
  }

  TileRanges tile_;
  int thread_, warp_row_, warp_column_;
  Tile<float> accumulators_[kRowTiles][kColumnTiles] = {};
};

}  // namespace DIECAST_NAMESPACE::cuda
