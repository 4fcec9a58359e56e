// The packed weight layouts and the scratch sizes of the kernels in this directory. The compiler reads them
// from here.
#pragma once

#include "gemm/layout.h"

namespace DIECAST_NAMESPACE {

// A 3×3 filter g as G·g·Gᵀ, for Winograd's F(2×2, 3×3): a matrix for each of the 4×4 entries.
template <int Inputs, int Outputs, Operand Type>
struct ConvolutionFilter {
  Matrix<Inputs, Outputs, Type> entries[4][4];
};
inline constexpr double kFilterTransform[4][3] = {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}};

// The entries below the diagonal of a square matrix.
constexpr int count_distinct_pairs(int side) { return side * (side - 1) / 2; }

// The weights for an input that is a square matrix x, as separate matrices for the lower triangles of x + xᵀ
// and x − xᵀ. The sum of the two results is that of x, and their difference that of xᵀ.
template <int Side, int Outputs, Operand Type>
struct SymmetricMatrix {
  Matrix<count_distinct_pairs(Side + 1), Outputs, Type> even;
  Matrix<count_distinct_pairs(Side), Outputs, Type> odd;
};

// A convolution processes this many 2×2 squares at once. Its buffers have five rows for each, a row of zeros,
// and a row for discarded outputs.
inline constexpr int kSquares = 80;
constexpr int get_convolution_pitch(int inputs, int outputs) {
  return round_up(std::max(inputs, outputs), kNr);
}
constexpr std::size_t get_convolution_buffers(int inputs, int outputs) {
  return std::size_t{4} * (5 * kSquares + 2) * get_convolution_pitch(inputs, outputs);
}
constexpr std::size_t get_convolution_temporary(int inputs, int outputs, Operand type) {
  return get_convolution_buffers(inputs, outputs) + get_linear_temporary(kSquares, inputs, type);
}

// An outer product processes a kSide × kSide square of pairs, and reduces kSequenceBlock sequences at a time.
// The sizes are in units of 4 bytes.
struct OuterProductBuffers {
  static constexpr int kSide = 8, kPairs = kSide * kSide, kSequenceBlock = 64;
  std::size_t left, right, accumulators, outer_products, results;

  constexpr OuterProductBuffers(int left_width, int right_width, int outputs)
      : left(std::size_t{kSide} * (kSequenceBlock + 1) * round_up(left_width, kNr)),
        right(std::size_t{kSide} * (kSequenceBlock + 1) * round_up(right_width, kNr)),
        accumulators(std::size_t{kPairs} * left_width * round_up(right_width, kNr) + std::size_t{2} * kNr),
        outer_products(std::size_t{kPairs} * left_width * right_width),
        results(std::size_t{kPairs} * outputs) {}

  constexpr std::size_t bytes() const {
    return 4 * (left + right + accumulators + outer_products + 2 * results);
  }
};
constexpr std::size_t get_outer_product_temporary(int left_width, int right_width, int outputs, Operand type,
                                                  bool is_symmetric) {
  const auto get_gemm_bytes = [&](int depth) {
    return get_linear_temporary(OuterProductBuffers::kPairs, depth, type);
  };
  return OuterProductBuffers(left_width, right_width, outputs).bytes() +
         (is_symmetric ? std::max(get_gemm_bytes(count_distinct_pairs(left_width + 1)),
                                  get_gemm_bytes(count_distinct_pairs(left_width)))
                       : get_gemm_bytes(left_width * right_width));
}

constexpr std::size_t get_standardize_temporary(int width) { return sizeof(float) * width; }
constexpr std::size_t get_weigh_sequences_temporary(int sequences) {
  return std::size_t{4} * kNr * sequences;
}

}  // namespace DIECAST_NAMESPACE
