// The operands of a BlockGemm: their addressing in global memory, and their stages in shared memory.
#pragma once

#include "layout.h"
#include "tile.h"

namespace DIECAST_NAMESPACE::cuda {

// A matrix whose rows consist of contiguous segments: element (r, c) is segments[c / Width][r][c % Width].
// Any class with these members can be an operand.
template <int Width, class T>
struct SegmentedMatrix {
  static constexpr int kSegmentWidth = Width;
  Sequences<Width, T> segments;

  constexpr bool contains(int row, int column) const {
    return row < segments.first.count && column < segments.count * Width;
  }
  constexpr T* get_address(int row, unsigned column) const {
    return segments[column / Width][row] + column % Width;
  }
};

template <class View>
constexpr auto as_matrix(View view) {
  return SegmentedMatrix<View::kWidth, std::remove_pointer_t<decltype(as_sequences(view).first.data)>>{
      as_sequences(view)};
}

// Marks an operand whose rows in memory are indexed by K.
template <class Operand>
struct Transposed : Operand {};

template <class Operand>
inline constexpr bool kIsTransposed = false;
template <class Operand>
inline constexpr bool kIsTransposed<Transposed<Operand>> = true;

template <class Operand>
constexpr Transposed<Operand> transpose(Operand operand) {
  return {operand};
}

// Returns columns `column` to `column` + 3 of a matrix's row, with zeros outside the matrix.
template <class T, class Operand>
DIECAST_DEVICE Vec4<T> gather_vec4(const Operand& matrix, int row, int column) {
  if constexpr (Operand::kSegmentWidth % 4 == 0) {
    return matrix.contains(row, column) ? load_vec4<4, T>(matrix.get_address(row, column), 0) : Vec4<T>{};
  } else {
    return convert<T>(make_vec4([&](int i) {
      return matrix.contains(row, column + i) ? to_float(read(matrix.get_address(row, column + i))) : 0;
    }));
  }
}

// Stores those of the four columns that are inside the matrix.
template <int Width, class T>
DIECAST_DEVICE void scatter_vec4(Vec4<float> values, const SegmentedMatrix<Width, T>& matrix, int row,
                                 int column) {
  if constexpr (Width % 4 == 0) {
    if (matrix.contains(row, column)) store_vec4<4>(values, matrix.get_address(row, column), 0);
  } else {
    DIECAST_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (matrix.contains(row, column + i))
        write(matrix.get_address(row, column + i), from_float<T>(values.at[i]));
    }
  }
}

// Extent × Depth elements of an operand in shared memory, in the orientation that they have in global memory.
template <Side kSide, int Extent, int Depth, class T, bool kTransposed>
struct OperandStage {
  static constexpr int kVector = 16 / sizeof(T);
  static constexpr int kRows = kTransposed ? Depth : Extent, kColumns = kTransposed ? Extent : Depth;
  static constexpr int kPitch = kColumns + (kTransposed ? 8 : kVector);
  T* data;

  // An operand that needs a conversion, or whose segments are not aligned to 16 bytes, bypasses cp.async.
  // `is_needed` is a predicate rather than the caller's branch, so that nvcc interleaves the copies with
  // MMAs.
  template <class Operand>
  DIECAST_DEVICE void load(const Operand& operand, int first, int first_k, int thread, bool is_needed) const {
    constexpr bool kIsAsync = std::is_same_v<std::remove_cvref_t<decltype(*operand.get_address(0, 0))>, T> &&
                              Operand::kSegmentWidth % kVector == 0;
    constexpr unsigned kStep = kIsAsync ? kVector : 4, kThreadsPerRow = kColumns / kStep;
    constexpr int kRowsPerRound = kGemmThreads / kThreadsPerRow, kRounds = kRows / kRowsPerRound;
    static_assert(kGemmThreads % kThreadsPerRow == 0 && kRows % kRowsPerRound == 0);
    const auto row = static_cast<int>(thread / kThreadsPerRow),
               column = static_cast<int>(thread % kThreadsPerRow * kStep);
    const int source_column = (kTransposed ? first : first_k) + column;
    const auto for_each_vector = [&](auto body) {
      [[maybe_unused]] constexpr int kUnrollFactor = Operand::kSegmentWidth % 4 == 0 ? kRounds : 2;
      DIECAST_UNROLL_UP_TO(kUnrollFactor)
      for (int offset = 0; offset < kRows; offset += kRowsPerRound)
        body(data + (row + offset) * kPitch + column, (kTransposed ? first_k : first) + row + offset);
    };
    if constexpr (kIsAsync) {
      // ptxas stalls a copy that follows a store to shared memory, so the two have separate loops.
      for_each_vector([&](T* to, int source_row) {
        if (!operand.contains(source_row, source_column))
          write(reinterpret_cast<Vector<16>*>(to), Vector<16>{});
      });
      for_each_vector([&](T* to, int source_row) {
        copy_async(to, operand.get_address(source_row, source_column),
                   is_needed && operand.contains(source_row, source_column));
      });
    } else if (is_needed) {
      for_each_vector([&](T* to, int source_row) {
        store_vec4<4>(gather_vec4<T>(operand, source_row, source_column), to, 0);
      });
    }
  }

  // Loads the 16×16 tile that starts at `first` and `first_k`. Its order along K depends only on T.
  DIECAST_DEVICE Tile<T> load_fragments(int first, int first_k, int lane) const {
    const T* const corner = data + (kTransposed ? first_k * kPitch + first : first * kPitch + first_k);
    if constexpr (sizeof(T) == 2) {
      return load_shared_tile<kSide, kTransposed>(corner, kPitch, lane);
    } else {
      // Lane 4g + t gets the K indices t, t + 4, t + 8 and t + 12.
      Tile<float> tile;
      if constexpr (kTransposed) {
        for_each_element(tile, [&](int half, int i, float& x) {
          x = read(corner + (4 * i + lane % 4) * kPitch + lane / 4 + 8 * half);
        });
      } else {
        std::uint32_t words[2][4];
        DIECAST_UNROLL
        for (int j = 0; j < 2; ++j)
          ldmatrix<false>(words[j], corner + lane % kTile * kPitch + lane / kTile * 4 + 8 * j);
        for_each_element(
            tile, [&](int half, int i, float& x) { x = __uint_as_float(words[i / 2][i % 2 * 2 + half]); });
      }
      return tile;
    }
  }
};

}  // namespace DIECAST_NAMESPACE::cuda
