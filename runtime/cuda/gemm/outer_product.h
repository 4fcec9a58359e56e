// The outer product of two feature maps, with its norm and projection, as two GEMMs. The first is
// [token · feature, sequence] × [sequence, token · feature]. Tasks partition one sample's groups of token
// pairs.
#pragma once

#include "../norm.h"
#include "block_gemm.h"

namespace DIECAST_NAMESPACE::cuda {

// Returns a matrix with a row for each sequence, which holds the features of `tokens`.
template <int Width, class T>
constexpr SegmentedMatrix<Width, T> concatenate_tokens(Sequences<Width, T> feature_map, Range tokens) {
  return {{{feature_map.first[tokens.first], feature_map.count, feature_map.stride},
           tokens.count,
           feature_map.first.stride}};
}

// Writes the outer products of one tile of pairs to `products`, in row-major order of the full tile.
template <OuterProductLayout kLayout, class Left, class Right, int Width, class T, class... NormPart>
DIECAST_DEVICE void write_outer_products(const Task& task, Rows<Width, T> products, Left left, Right right,
                                         float scale, NormPart... norm) {
  constexpr int kLeft = Left::kSegmentWidth, kRight = Right::kSegmentWidth;
  constexpr int kHeight = kLayout.get_tile_height(), kWidth = kLayout.get_tile_width();
  BlockGemm<kLayout.get_product_tile(), T> gemm({{0, kHeight * kLeft}, {0, kWidth * kRight}});
  gemm.multiply(transpose(left), transpose(right), left.segments.first.count);

  const auto store = [&]<class To>(Rows<Width, To> pairs) {
    gemm.for_each_vec4([&](unsigned row, int column, Vec4<float> x) {
      if (row >= kHeight * kLeft) return;
      To* const first = pairs[row / kLeft * kWidth] + row % kLeft * kRight;
      scatter_vec4(make_vec4([&](int i) { return x.at[i] * scale; }),
                   SegmentedMatrix<kRight, To>{{{first, 1, 0}, kWidth, pairs.stride}}, 0, column);
    });
    __syncthreads();
  };
  if constexpr (sizeof...(norm) == 0) {
    store(products);
  } else {
    const Rows<Width> unnormed{task.temporary<float>(), products.count, products.stride};
    store(unnormed);
    normalize(task, products, layer_norm(unnormed, norm...));
  }
}

// out[i][j] = linear(norm(Σₛ left[s][i] ⊗ right[s][j])), where s indexes the sequences. `norm` is empty, or a
// LayerNorm's scale, bias and epsilon. Needs the memory that OuterProductLayout describes.
template <Reduction kReduction, class Out, class Left, class Right, int Inputs, int Outputs, class T,
          class BiasRow, class... NormPart>
DIECAST_DEVICE void outer_product(const Task& task, Out out, Left left, Right right,
                                  const RowMajorMatrix<Inputs, Outputs, T>& matrix, BiasRow bias,
                                  NormPart... norm) {
  constexpr OuterProductLayout kLayout{Left::kWidth, Right::kWidth, Outputs, sizeof(T)};
  constexpr GemmTile kPairTile{kLayout.get_tile_height(), kLayout.get_tile_width()};
  constexpr GemmTile kGroup{kLayout.get_group_height(), kLayout.get_group_width()};
  constexpr GemmTile kProjection = kLayout.get_projection_tile();
  constexpr int kTilePairs = kPairTile.rows * kPairTile.columns, kGroupPairs = kGroup.rows * kGroup.columns;
  const auto feature_map = as_sequences(out);
  const int tokens = feature_map.count;
  const float scale = kReduction == Reduction::kMean ? 1 / static_cast<float>(as_sequences(left).count) : 1;
  const Rows<Inputs, T> products{
      reinterpret_cast<T*>(task.workspace + task.partition_index * kLayout.get_group_bytes()), kGroupPairs,
      kLayout.get_pitch()};

  const Range groups = task.get_partition(static_cast<int>(kGroup.count_blocks(tokens, tokens)));
  for (int index = groups.first; index < groups.end(); ++index) {
    const TileRanges group = get_tile_ranges<kGroup>(index, tokens, tokens);
    const auto get_pair_tile = [&](int tile) {
      const TileRanges local = get_tile_ranges<kPairTile>(tile, kGroup.rows, kGroup.columns);
      return TileRanges{local.rows + group.rows.first, local.columns + group.columns.first};
    };
    // Pairs past the last token are zero.
    const auto clip = [&](Range range) {
      return Range{min(range.first, tokens - 1), min(range.count, tokens - range.first)};
    };
    DIECAST_UNROLL_UP_TO(1)
    for (int tile = 0; tile < kGroupPairs / kTilePairs; ++tile) {
      const TileRanges pairs = get_pair_tile(tile);
      write_outer_products<kLayout>(task, products({tile * kTilePairs, kTilePairs}),
                                    concatenate_tokens(as_sequences(left), clip(pairs.rows)),
                                    concatenate_tokens(as_sequences(right), clip(pairs.columns)), scale,
                                    norm...);
    }

    DIECAST_UNROLL_UP_TO(1)
    for (int tile = 0; tile < kProjection.count_blocks(kGroupPairs, Outputs); ++tile) {
      BlockGemm<kProjection, T> gemm(get_tile_ranges<kProjection>(tile, kGroupPairs, Outputs));
      gemm.multiply(as_matrix(products), as_matrix(matrix.get_rows()), Inputs);
      gemm.for_each_vec4(
          [&](int, int column, Vec4<float>& x) { x += gather_vec4<float>(as_matrix(bias), 0, column); });
      gemm.for_each_vec4([&](int row, int column, Vec4<float> x) {
        const TileRanges pairs = get_pair_tile(row / kTilePairs);
        const int i = pairs.rows.first + row % kTilePairs / kPairTile.columns;
        const int j = pairs.columns.first + row % kPairTile.columns;
        if (row < kGroupPairs && i < tokens) scatter_vec4(x, as_matrix(feature_map[i]), j, column);
      });
    }
  }
}

}  // namespace DIECAST_NAMESPACE::cuda
