// The step bodies of a large linear that cuBLASLt does not compute by itself.
#pragma once

#include "../activation.h"
#include "block_gemm.h"

namespace DIECAST_NAMESPACE::cuda {

// Stands for an epilogue operand that a GEMM does not have.
struct Absent {};

template <class T>
inline constexpr bool kIsPresent = !std::is_same_v<T, Absent>;

// result = activation(accumulator + bias + residual) · gate. Each operand is Rows or Absent.
template <Activation kActivation, class BiasRow = Absent, class Residual = Absent, class Gate = Absent>
struct Epilogue {
  BiasRow bias{};
  Residual residual{};
  Gate gate{};

  DIECAST_DEVICE Vec4<float> operator()(Vec4<float> x, int row, int column) const {
    if constexpr (kIsPresent<BiasRow>) x += load_vec4<BiasRow::kWidth>(bias.data, column);
    if constexpr (kIsPresent<Residual>) x += load_vec4<Residual::kWidth>(residual[row], column);
    x = activate<kActivation>(x);
    if constexpr (kIsPresent<Gate>) {
      const Vec4<float> factors = load_vec4<Gate::kWidth>(gate[row], column);
      return make_vec4([&](int i) { return x.at[i] * factors.at[i]; });
    } else {
      return x;
    }
  }
};

// out = epilogue(in · matrixᵀ). A task has at most kRows rows, and tasks partition the column tiles.
template <int kRows, int kColumns, class Out, class In, class Weights, class Function>
struct LargeLinear {
  Out out;
  In in;
  Weights matrix;
  Function epilogue;

  DIECAST_DEVICE void operator()(const Task& task) const {
    constexpr int kLastVec4 = (Out::kWidth - 1) / 4 * 4;
    const Range tiles = task.get_partition(ceil_div(Out::kWidth, kColumns));
    for (int first = tiles.first * kColumns; first < tiles.end() * kColumns; first += kColumns) {
      BlockGemm<GemmTile{kRows, kColumns}, Element<Weights>> gemm(
          {task.rows, {first, min(kColumns, Out::kWidth - first)}});
      gemm.multiply(as_matrix(in), as_matrix(matrix), In::kWidth);
      // Clamped indices keep the loads free of branches.
      gemm.for_each_vec4([&](int row, int column, Vec4<float>& x) {
        x = epilogue(x, min(row, out.count - 1),
                     Out::kWidth % kColumns == 0 ? column : min(column, kLastVec4));
      });
      gemm.store(as_matrix(out));
    }
  }
};

// rows = epilogue(rows)
template <class View, class Function>
struct ApplyEpilogue {
  View rows;
  Function epilogue;

  DIECAST_DEVICE void operator()(const Task& task) const {
    const View tile = rows(task.rows);
    map_vec4<View::kWidth>(
        tile.count,
        [&](int r, int column) {
          return epilogue(load_vec4<View::kWidth>(tile[r], column), task.rows.first + r, column);
        },
        [&](int r, int column, Vec4<float> x) { store_vec4<View::kWidth>(x, tile[r], column); });
  }
};

}  // namespace DIECAST_NAMESPACE::cuda
