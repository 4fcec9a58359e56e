// A zero-padded 3×3 convolution as an implicit GEMM. Tasks partition one sample's output tiles.
#pragma once

#include "block_gemm.h"

namespace DIECAST_NAMESPACE::cuda {

// The im2col matrix of a feature map: a row for each token, with the padded features of its nine neighbors.
template <int Dilation, int Width, class T>
struct Neighborhoods {
  static constexpr int kSegmentWidth = Width;
  static constexpr unsigned kPaddedWidth = pad_to_vector(Width);
  Sequences<Width, T> feature_map;

  constexpr bool contains(int token, int column) const {
    const Neighbor neighbor = locate(token, column);
    return neighbor.sequence >= 0 && neighbor.sequence < feature_map.count && neighbor.row >= 0 &&
           neighbor.row < feature_map.first.count && column < 9 * static_cast<int>(kPaddedWidth) &&
           neighbor.feature < Width;
  }

  // The token's own address is a separate term, so that it is hoisted out of the loop over K.
  constexpr T* get_address(int token, int column) const {
    const Neighbor neighbor = locate(token, column);
    const int sequence = token / feature_map.first.count, row = token % feature_map.first.count;
    return feature_map[sequence][row] + ((neighbor.sequence - sequence) * feature_map.stride +
                                         (neighbor.row - row) * feature_map.first.stride + neighbor.feature);
  }

  struct Neighbor {
    int sequence, row, feature;
  };

  constexpr Neighbor locate(int token, unsigned column) const {
    const auto tap = static_cast<int>(column / kPaddedWidth);
    return {token / feature_map.first.count + (tap / 3 - 1) * Dilation,
            token % feature_map.first.count + (tap % 3 - 1) * Dilation,
            static_cast<int>(column % kPaddedWidth)};
  }
};

// Needs the launch shape of get_convolution_tile().
template <int Dilation, class Out, class In, int Inputs, int Outputs, class T>
DIECAST_DEVICE void convolution(const Task& task, Out out, In in,
                                const ConvolutionFilter<Inputs, Outputs, T>& filter) {
  constexpr GemmTile kShape = get_convolution_tile(Outputs, sizeof(T));
  const auto result = as_sequences(out);
  const Neighborhoods<Dilation, Inputs, std::remove_pointer_t<decltype(as_sequences(in).first.data)>>
      neighborhoods{as_sequences(in)};
  const int tokens = result.count * result.first.count;
  const Range tiles = task.get_partition(static_cast<int>(kShape.count_blocks(tokens, Outputs)));
  for (int tile = tiles.first; tile < tiles.end(); ++tile) {
    BlockGemm<kShape, T> gemm(get_tile_ranges<kShape>(tile, tokens, Outputs));
    gemm.multiply(neighborhoods, as_matrix(filter.get_rows()), 9 * pad_to_vector(Inputs));
    gemm.for_each_vec4([&](int token, int column, Vec4<float> x) {
      if (token < tokens)
        scatter_vec4(x, as_matrix(result[token / result.first.count]), token % result.first.count, column);
    });
  }
}

}  // namespace DIECAST_NAMESPACE::cuda
