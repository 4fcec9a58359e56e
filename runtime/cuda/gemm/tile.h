// 16×16 register tiles of a warp, and their tensor-core MMA.
//
// Lane 4g + t holds a Vec4 fragment of row g and one of row g + 8. To mma.sync, a fragment is columns 2t, 2t
// + 1, 2t + 8 and 2t + 9, in operands and accumulators alike. A GEMM is invariant under a permutation of K,
// so kernels map the fragment to memory columns 4t to 4t + 3, which is one vector access. Packed matrices
// permute their outputs to match.
#pragma once

#include "../vec4.h"

namespace DIECAST_NAMESPACE::cuda {

template <class T>
struct Tile {
  Vec4<T> rows[2];
};

DIECAST_DEVICE int get_tile_row(int half) { return lane_index() / 4 + 8 * half; }
DIECAST_DEVICE int get_tile_column(int i) { return lane_index() % 4 * 4 + i; }

// For a·bᵀ, returns the row of b that element `i` of the lane's accumulator fragment corresponds to.
DIECAST_DEVICE int get_rhs_row(int i) { return lane_index() % 4 * 2 + i % 2 + i / 2 * 8; }
// Returns the output column that the lane's row `half` of a packed matrix tile corresponds to.
DIECAST_DEVICE int get_output_column(int half) {
  return lane_index() / 8 * 4 + lane_index() / 4 % 2 + 2 * half;
}

// Calls body(half, i, element) for the lane's eight elements.
template <class Body>
DIECAST_DEVICE void for_each_element(Tile<float>& tile, Body body) {
  DIECAST_UNROLL
  for (int e = 0; e < 8; ++e) body(e / 4, e % 4, tile.rows[e / 4].at[e % 4]);
}

DIECAST_DEVICE void operator+=(Tile<float>& accumulator, const Tile<float>& term) {
  accumulator.rows[0] += term.rows[0];
  accumulator.rows[1] += term.rows[1];
}

template <class To, class From>
DIECAST_DEVICE Tile<To> convert(const Tile<From>& x) {
  return {{convert<To>(x.rows[0]), convert<To>(x.rows[1])}};
}

// A tile's column order. The value is the column distance between a fragment's two pairs. ldmatrix produces
// kMma.
enum Order : std::uint8_t { kContiguous = 2, kMma = 8 };

template <Order kOrder>
DIECAST_DEVICE int get_first_column(int tile) {
  return tile * kTile + lane_index() % 4 * (kOrder == kContiguous ? 4 : 2);
}

// Loads column tile `tile` + `offset`. Row indices are clamped to the last row. A constant `offset` becomes
// an immediate of the load, where a sum of indices would take a 64-bit address of its own.
template <class To = float, Order kOrder = kContiguous, int Width, class T>
DIECAST_DEVICE Tile<To> load_tile(Rows<Width, T> rows, int first_row, int tile, int offset = 0) {
  const int column = get_first_column<kOrder>(tile), folded = Width % kTile == 0 ? column : 0;
  const auto load_fragment = [&](int half) {
    return load_vec4<Width, To, kOrder>(rows[min(first_row + get_tile_row(half), rows.count - 1)] + folded,
                                        column - folded + offset * kTile);
  };
  return {{load_fragment(0), load_fragment(1)}};
}

// Stores adjacent column tiles from `tile` on.
template <Order kOrder = kContiguous, int Tiles, int Width, class T>
DIECAST_DEVICE void store_tiles(const Tile<float> (&tiles)[Tiles], Rows<Width, T> rows, int first_row,
                                int tile) {
  const int column = get_first_column<kOrder>(tile), folded = Width % kTile == 0 ? column : 0;
  DIECAST_UNROLL
  for (int half = 0; half < 2; ++half) {
    const int row = first_row + get_tile_row(half);
    if (row >= rows.count) continue;
    DIECAST_UNROLL
    for (int j = 0; j < Tiles; ++j)
      store_vec4<Width, kOrder>(tiles[j].rows[half], rows[row] + folded, column - folded + j * kTile);
  }
}

// Loads a tile that is stored in fragment order, 16 bytes per lane and instruction.
template <class T>
DIECAST_DEVICE Tile<T> load_packed(const void* packed) {
  Tile<T> tile;
  DIECAST_UNROLL
  for (std::size_t round = 0; round < sizeof(tile) / 16; ++round) {
    read_vector<16>(&tile.rows[round],
                    static_cast<const Vector<16>*>(packed) + round * kLanes + lane_index());
  }
  return tile;
}

template <class T>
DIECAST_DEVICE void store_packed(const Tile<T>& tile, void* packed) {
  DIECAST_UNROLL
  for (std::size_t round = 0; round < sizeof(tile) / 16; ++round) {
    write_vector<16>(static_cast<Vector<16>*>(packed) + round * kLanes + lane_index(), &tile.rows[round]);
  }
}

enum class Side : std::uint8_t { kLhs, kRhs };

// Loads a 16-bit tile, or its transpose, from shared memory in kMma order. Its four 8×8 matrices are loaded
// in the order in which mma.sync takes that side's registers; any other order would cost a move for each.
template <Side kSide, bool kTransposed, class T>
DIECAST_DEVICE Tile<T> load_shared_tile(const T* corner, int pitch, unsigned lane) {
  const unsigned matrix = lane / 8;
  const unsigned half = kSide == Side::kLhs ? matrix % 2 : matrix / 2,
                 pair = kSide == Side::kLhs ? matrix / 2 : matrix % 2;
  std::uint32_t pairs[4];
  ldmatrix<kTransposed>(
      pairs, corner + (8 * (kTransposed ? pair : half) + lane % 8) * pitch + 8 * (kTransposed ? half : pair));
  return {
      {{{pairs[0], pairs[kSide == Side::kLhs ? 2 : 1]}}, {{pairs[kSide == Side::kLhs ? 1 : 2], pairs[3]}}}};
}

template <class T>
DIECAST_DEVICE Tile<T> transpose_tile(const Tile<T>& x) {
  Tile<T> result;
  DIECAST_UNROLL
  for (int block = 0; block < 4; ++block) {
    const int half = block / 2, pair = block % 2;
    if constexpr (std::is_same_v<T, float>) {
      // movmatrix moves 16-bit elements, so the high and low halves are transposed separately.
      const std::uint32_t a = __float_as_uint(x.rows[half].at[pair + pair]),
                          b = __float_as_uint(x.rows[half].at[2 * pair + 1]);
      const std::uint32_t upper = movmatrix(a >> 16 | (b & 0xffff0000)),
                          lower = movmatrix((a & 0xffff) | b << 16);
      result.rows[pair].at[half + half] = __uint_as_float(upper << 16 | (lower & 0xffff));
      result.rows[pair].at[2 * half + 1] = __uint_as_float((upper & 0xffff0000) | lower >> 16);
    } else {
      result.rows[pair].pairs[half] = movmatrix(x.rows[half].pairs[pair]);
    }
  }
  return result;
}

// Splits `x` into two TF32 terms: `x` rounded to 11 significant bits, and the remainder.
DIECAST_DEVICE std::uint32_t split_tf32(float x, bool is_remainder) {
  const std::uint32_t rounded = (__float_as_uint(x) + 0x1000) & 0xffffe000;
  return is_remainder ? __float_as_uint(x - __uint_as_float(rounded)) : rounded;
}

// accumulator += a·bᵀ
template <class T>
DIECAST_DEVICE void multiply_add(Tile<float>& accumulator, const Tile<T>& a, const Tile<T>& b) {
  const auto add_half = [](Tile<float>& c, int half, const std::uint32_t (&lhs)[4],
                           const std::uint32_t (&rhs)[2]) {
    const int i = 2 * half;
    mma<T>(c.rows[0].at[i], c.rows[0].at[i + 1], c.rows[1].at[i], c.rows[1].at[i + 1], lhs, rhs);
  };
  if constexpr (std::is_same_v<T, float>) {
    // 3xTF32 with the small terms first has f32 accuracy. Tensor cores round toward zero, which would bias a
    // long reduction, so each tile accumulates from zero and is then added in f32.
    Tile<float> partial{};
    DIECAST_UNROLL
    for (int step = 0; step < 12; ++step) {
      const int term = step / 4, i = step / 2 % 2 * 2, half = step % 2;
      const auto lhs = [&](int row, int k) { return split_tf32(a.rows[row].at[i + k], term == 0); };
      const auto rhs = [&](int k) { return split_tf32(b.rows[half].at[i + k], term == 1); };
      add_half(partial, half, {lhs(0, 0), lhs(1, 0), lhs(0, 1), lhs(1, 1)}, {rhs(0), rhs(1)});
    }
    accumulator += partial;
  } else {
    const std::uint32_t lhs[4] = {a.rows[0].pairs[0], a.rows[1].pairs[0], a.rows[0].pairs[1],
                                  a.rows[1].pairs[1]};
    add_half(accumulator, 0, lhs, b.rows[0].pairs);
    add_half(accumulator, 1, lhs, b.rows[1].pairs);
  }
}

// A warp's 16 × Width register tile.
template <int Width, class T>
struct WarpTile {
  static constexpr int kTiles = count_tiles(Width);
  Tile<T> tiles[kTiles];
};

// Builds a warp tile from tile(0), tile(1), ...
template <int Width, class T, class MakeTile>
DIECAST_DEVICE WarpTile<Width, T> make_warp_tile(const MakeTile& tile) {
  WarpTile<Width, T> warp_tile;
  DIECAST_UNROLL
  for (int k = 0; k < warp_tile.kTiles; ++k) warp_tile.tiles[k] = tile(k);
  return warp_tile;
}

template <class To, Order kOrder = kContiguous, int Width, class T>
DIECAST_DEVICE WarpTile<Width, To> load_warp_tile(Rows<Width, T> rows, int first_row) {
  return make_warp_tile<Width, To>([&](int k) { return load_tile<To, kOrder>(rows, first_row, 0, k); });
}

// Stores each row divided by the sum of `divisors` over its four lanes.
template <Order kOrder = kContiguous, int Width, class T>
DIECAST_DEVICE void store_normalized(WarpTile<Width, float>& warp_tile, const float (&divisors)[2],
                                     Rows<Width, T> rows, int first_row) {
  const float scales[2] = {1 / all_reduce_sum<4>(divisors[0]), 1 / all_reduce_sum<4>(divisors[1])};
  DIECAST_UNROLL
  for (int k = 0; k < warp_tile.kTiles; ++k)
    for_each_element(warp_tile.tiles[k], [&](int half, int, float& x) { x *= scales[half]; });
  store_tiles<kOrder>(warp_tile.tiles, rows, first_row, 0);
}

}  // namespace DIECAST_NAMESPACE::cuda
