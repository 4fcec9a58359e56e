// Tile shapes and memory requirements of the kernels that are built on BlockGemm. Host-only C++, shared by
// the compiler and the kernels.
#pragma once

#include <algorithm>

#include "../layout.h"

namespace DIECAST_NAMESPACE::cuda {

// A BlockGemm has 2×2 warps. Large warp tiles keep ldmatrix from saturating shared memory, and two blocks per
// SM overlap one's epilogue with the other's main loop.
inline constexpr int kGemmWarps = 4, kGemmThreads = kGemmWarps * kLanes, kGemmStages = 4;
// The blocks of such kernels that an H100 runs at once.
inline constexpr int kResidentGemmBlocks = 264;

// The output tile of one thread block.
struct GemmTile {
  int rows, columns;

  // The extent of a pipeline stage along K.
  constexpr int get_stage_depth(int element_bytes) const {
    return (rows + columns <= 160 ? 128 : 64) / element_bytes;
  }

  // The shared memory of one operand's stage. The padding makes either layout free of bank conflicts.
  constexpr int get_operand_bytes(int extent, int element_bytes) const {
    const int depth = get_stage_depth(element_bytes);
    return std::max(extent * (depth * element_bytes + 16), depth * (extent + 8) * element_bytes);
  }
  constexpr int get_stage_bytes(int element_bytes) const {
    return get_operand_bytes(rows, element_bytes) + get_operand_bytes(columns, element_bytes);
  }
  constexpr int get_temporary(int element_bytes) const {
    return kGemmStages * get_stage_bytes(element_bytes);
  }

  constexpr std::int64_t count_blocks(int output_rows, int output_columns) const {
    return std::int64_t{ceil_div(output_rows, rows)} * ceil_div(output_columns, columns);
  }
};

// The widest tile whose accumulators and operands fit in registers. f32 operands take twice the registers.
constexpr GemmTile get_largest_tile(int element_bytes) { return {128, element_bytes == 2 ? 128 : 64}; }

// A tile of `rows` rows that wastes few columns on an output of this width.
constexpr GemmTile get_tile_for_width(int rows, int width, int element_bytes) {
  if (width <= 64 || element_bytes == 4) return {rows, 64};
  return {rows, round_up(width, 96) < round_up(width, 128) ? 96 : 128};
}

// Rows of a GEMM's operands in global memory are padded to 16 bytes of any operand type.
constexpr int pad_to_vector(int width) { return round_up(width, 8); }

// A large matrix, for cuBLASLt and BlockGemm. Its rows are zero-padded.
template <int Inputs, int Outputs, class T>
struct alignas(64) RowMajorMatrix {
  T values[Outputs][pad_to_vector(Inputs)];

  constexpr Rows<pad_to_vector(Inputs), const T> get_rows() const {
    return {&values[0][0], Outputs, pad_to_vector(Inputs)};
  }
};

// A large matrix's bias. cuBLASLt requires it in the output type.
template <int Width, class T>
struct alignas(64) Bias {
  T values[Width];
};

// A 3×3 filter. An output's row holds the zero-padded inputs of each tap in turn.
template <int Inputs, int Outputs, class T>
struct ConvolutionFilter : RowMajorMatrix<9 * pad_to_vector(Inputs), Outputs, T> {};

constexpr GemmTile get_convolution_tile(int outputs, int element_bytes) {
  return get_tile_for_width(128, outputs, element_bytes);
}

// One sample's workspace in attention whose scores all sequences share. It holds the probabilities in the
// operand type, and then the f32 partial scores of each split along K. Both are [head, query, key].
struct SharedScoresLayout {
  int heads, queries, keys, element_bytes;

  constexpr std::size_t count_elements() const {
    return std::size_t{1} * heads * queries * pad_to_vector(keys);
  }
  constexpr std::size_t get_bytes(int split_count) const {
    return count_elements() * (element_bytes + sizeof(float) * split_count);
  }
  constexpr std::int64_t count_score_tiles() const {
    return heads * get_largest_tile(element_bytes).count_blocks(queries, keys);
  }
};

// An outer product's task takes a group of token pairs. It computes them one GEMM tile at a time, and buffers
// them in its slice of the workspace for the projection. Each operand is at most 128 wide.
struct OuterProductLayout {
  int left_width, right_width, outputs, element_bytes;

  constexpr GemmTile get_product_tile() const {
    return {128, right_width > 64 ? 128 : get_largest_tile(element_bytes).columns};
  }
  constexpr GemmTile get_projection_tile() const { return get_tile_for_width(64, outputs, element_bytes); }

  // The pairs of a product tile are get_tile_height() × get_tile_width(). A group has at least 8×8.
  constexpr int get_tile_height() const { return min(16, get_product_tile().rows / left_width); }
  constexpr int get_tile_width() const { return min(16, get_product_tile().columns / right_width); }
  constexpr int get_group_height() const { return round_up(8, get_tile_height()); }
  constexpr int get_group_width() const { return round_up(8, get_tile_width()); }
  constexpr int get_pitch() const { return pad_to_vector(left_width * right_width); }

  constexpr int get_temporary() const {
    return std::max({get_product_tile().get_temporary(element_bytes),
                     get_projection_tile().get_temporary(element_bytes),
                     get_tile_height() * get_tile_width() * get_pitch() * 4});
  }
  constexpr std::size_t get_group_bytes() const {
    return std::size_t{1} * get_group_height() * get_group_width() * get_pitch() * element_bytes;
  }
};

}  // namespace DIECAST_NAMESPACE::cuda
