// out = activation(in · matrix + epilogue_terms...), for small GEMMs that fuse with adjacent kernels. Each
// warp loads 16 rows straight into registers, with no intermediate barrier.
#pragma once

#include "../activation.h"
#include "../norm.h"
#include "tile.h"

namespace DIECAST_NAMESPACE::cuda {

// Returns a function that loads K tile `k` of the 16 lhs rows starting at `first`.
template <class T, bool kInRegisters = false, int Width, class From>
DIECAST_DEVICE auto make_lhs_loader(Rows<Width, From> in, int count, int first) {
  return [=](int k) { return load_tile<T>(Rows<Width, From>{in.data, count, in.stride}, first, 0, k); };
}

template <class T, bool kInRegisters = false, class In, Norm kKind>
DIECAST_DEVICE auto make_lhs_loader(const Normed<In, kKind>& in, int count, int first) {
  const NormedRow<In, kKind, 4, kInRegisters> upper(in, min(first + get_tile_row(0), count - 1));
  const NormedRow<In, kKind, 4, kInRegisters> lower(in, min(first + get_tile_row(1), count - 1));
  return [=](int k) { return convert<T>(Tile<float>{{upper[k], lower[k]}}); };
}

// Loads all K tiles of those rows, and reads each element once.
template <class T, class In>
DIECAST_DEVICE WarpTile<In::kWidth, T> load_lhs(const In& in, int count, int first) {
  return make_warp_tile<In::kWidth, T>(make_lhs_loader<T, /*kInRegisters=*/true>(in, count, first));
}

// Loads the rhs tile at output tile `n` and K tile `k`.
template <int Inputs, int Outputs, class T>
DIECAST_DEVICE Tile<T> load_rhs_tile(const Matrix<Inputs, Outputs, T>& matrix, int n, int k) {
  return load_packed<T>(matrix.tiles[n][k]);
}

// Returns column tile `n` + `offset` of the sum of `epilogue_terms`. Each has `count` rows or broadcasts one.
template <class... EpilogueTerm>
DIECAST_DEVICE Tile<float> sum_epilogue_terms([[maybe_unused]] int count, [[maybe_unused]] int first,
                                              [[maybe_unused]] int n, [[maybe_unused]] int offset,
                                              EpilogueTerm... epilogue_terms) {
  Tile<float> sum;
  for_each_element(sum,
                   [](int, int, float& x) { x = -0.0f; });  // the additive identity, so the compiler folds it
  ((sum += load_tile(EpilogueTerm{epilogue_terms.data, count, epilogue_terms.stride}, first, n, offset)),
   ...);
  return sum;
}

// Computes Tiles output tiles, starting at column tile `n`.
template <Activation kActivation, int Tiles, bool kUnroll, class Lhs, class Weights, class Out,
          class... EpilogueTerm>
DIECAST_DEVICE void multiply_panel(const Lhs& lhs, const Weights& matrix, int first, int n, Out out,
                                   EpilogueTerm... epilogue_terms) {
  using T = typename Weights::Operand;
  constexpr int kKTiles = count_tiles(Weights::kInputs);
  Tile<float> accumulators[Tiles];
  DIECAST_UNROLL
  for (int j = 0; j < Tiles; ++j)
    accumulators[j] = sum_epilogue_terms(out.count, first, n, j, epilogue_terms...);
  [[maybe_unused]] constexpr int kUnrollFactor = kUnroll ? kKTiles : (sizeof(T) == 2 ? 4 : 1);
  DIECAST_UNROLL_UP_TO(kUnrollFactor)
  for (int k = 0; k < kKTiles; ++k) {
    const Tile<T> a = lhs(k);
    DIECAST_UNROLL
    for (int j = 0; j < Tiles; ++j) multiply_add(accumulators[j], a, load_rhs_tile(matrix, n + j, k));
  }
  DIECAST_UNROLL
  for (int j = 0; j < Tiles; ++j)
    for_each_element(accumulators[j], [](int, int, float& x) { x = activate<kActivation>(x); });
  store_tiles(accumulators, out, first, n);
}

// `in` is Rows or Normed. `out` may alias an epilogue term. Tasks partition the column panels.
template <Activation kActivation = Activation::kNone, class In, class Weights, int Outputs, class Out,
          class... EpilogueTerm>
DIECAST_DEVICE void linear(const Task& task, Rows<Outputs, Out> out, In in, const Weights& matrix,
                           EpilogueTerm... epilogue_terms) {
  using T = typename Weights::Operand;
  constexpr int kInputs = Weights::kInputs;
  static_assert(In::kWidth == kInputs && Outputs == Weights::kOutputs &&
                ((EpilogueTerm::kWidth == Outputs) && ...));
  constexpr int kTiles = kPanel / kTile, kFullPanels = count_tiles(Outputs) / kTiles,
                kRemainderTiles = count_tiles(Outputs) % kTiles;
  // The lhs is cached in registers if it fits. f32 would need twice the registers, and its three MMAs per
  // tile hide the load latency anyway.
  constexpr bool kCacheLhs = sizeof(T) == 2 && fits_registers(kInputs, sizeof(T));
  const Range panels = task.get_partition(ceil_div(Outputs, kPanel));
  // With fewer row tiles than warps, several warps split each row tile's panels.
  const int row_tiles = count_tiles(out.count),
            warps_per_row_tile = Outputs > kPanel && row_tiles < kWarps ? kWarps / row_tiles : 1;

  for (int item = warp_index(); item < row_tiles * warps_per_row_tile; item += kWarps) {
    const int first = item / warps_per_row_tile * kTile;
    const auto multiply = [&](const auto& lhs) {
      DIECAST_UNROLL_UP_TO(1)
      for (int panel = panels.first + item % warps_per_row_tile; panel < panels.end();
           panel += warps_per_row_tile) {
        if constexpr (kFullPanels > 0) {
          if (panel < kFullPanels)
            multiply_panel<kActivation, kTiles, kCacheLhs>(lhs, matrix, first, panel * kTiles, out,
                                                           epilogue_terms...);
        }
        if constexpr (kRemainderTiles > 0) {
          if (panel == kFullPanels)
            multiply_panel<kActivation, kRemainderTiles, kCacheLhs>(lhs, matrix, first, kFullPanels * kTiles,
                                                                    out, epilogue_terms...);
        }
      }
    };
    if constexpr (kCacheLhs) {
      const WarpTile<kInputs, T> warp_tile = load_lhs<T>(in, out.count, first);
      multiply([&](int k) { return warp_tile.tiles[k]; });
    } else {
      multiply(make_lhs_loader<T>(in, out.count, first));
    }
  }
  __syncthreads();
}

}  // namespace DIECAST_NAMESPACE::cuda
