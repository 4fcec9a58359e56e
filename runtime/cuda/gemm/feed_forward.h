// Two small linears as one kernel, which keeps the hidden activations in registers.
#pragma once

#include "linear.h"

namespace DIECAST_NAMESPACE::cuda {

// Streams a feed-forward's matrices through a double buffer, so that a block reads each weight from global
// memory once. If the step's scratch has spilled, the buffer is not in shared memory and stays unused.
template <int Inputs, int Hidden, int Outputs, class T>
class FeedForwardWeights {
 public:
  static constexpr int kStageCount = ceil_div(count_tiles(Hidden), kStagedHiddenTiles);

  DIECAST_DEVICE FeedForwardWeights(const Matrix<Inputs, Hidden, T>& up,
                                    const Matrix<Hidden, Outputs, T>& down, T* buffer)
      : up_(up), down_(down), buffer_(buffer) {}

  // Complete after wait_for_copies() and a barrier.
  DIECAST_DEVICE void prefetch(int stage) const {
    if (is_global(buffer_)) return;
    constexpr int kVector = 16 / sizeof(T);
    DIECAST_UNROLL
    for (int first = 0; first < kStagedHiddenTiles * kTilesPerHidden; first += kWarps) {
      const int index = first + warp_index(), h = stage * kStagedHiddenTiles + index / kTilesPerHidden;
      const int tile = index % kTilesPerHidden;
      DIECAST_UNROLL
      for (int offset = 0; offset < kTile * kTile; offset += kVector * kLanes) {
        const int at = offset + kVector * lane_index();
        copy_async(get_staged(h, tile) + at, get_source(h, tile) + at,
                   index < kStagedHiddenTiles * kTilesPerHidden && h < count_tiles(Hidden));
      }
    }
  }

  DIECAST_DEVICE Tile<T> load_up(int h, int k) const { return load(h, k); }
  DIECAST_DEVICE Tile<T> load_down(int h, int n) const { return load(h, count_tiles(Inputs) + n); }

 private:
  // Each tile `h` of hidden units has its tiles of `up`, and then those of `down`.
  static constexpr int kTilesPerHidden = count_tiles(Inputs) + count_tiles(Outputs);

  DIECAST_DEVICE const T* get_source(int h, int tile) const {
    const int n = tile - count_tiles(Inputs);
    return n < 0 ? up_.tiles[0][0] + (h * count_tiles(Inputs) + tile) * kTile * kTile
                 : down_.tiles[0][0] + (n * count_tiles(Hidden) + h) * kTile * kTile;
  }
  DIECAST_DEVICE T* get_staged(unsigned h, int tile) const {
    return buffer_ + (h % (2 * kStagedHiddenTiles) * kTilesPerHidden + tile) * kTile * kTile;
  }
  DIECAST_DEVICE Tile<T> load(int h, int tile) const {
    return is_global(buffer_) ? load_packed<T>(get_source(h, tile)) : load_packed<T>(get_staged(h, tile));
  }

  const Matrix<Inputs, Hidden, T>& up_;
  const Matrix<Hidden, Outputs, T>& down_;
  T* buffer_;
};

// out = activation(in · up + bias) · down + epilogue_terms..., for at most kBlockRows rows. The widths of
// `in` and `out` must satisfy fits_registers(). `stages` has count_feed_forward_stage_elements() elements.
template <Activation kActivation, class In, int Inputs, int Hidden, int Outputs, class T,
          class HiddenEpilogueTerm, class Stages, class Out, class... EpilogueTerm>
DIECAST_DEVICE void feed_forward(const Task&, Rows<Outputs, Out> out, In in,
                                 const Matrix<Inputs, Hidden, T>& up, HiddenEpilogueTerm bias,
                                 const Matrix<Hidden, Outputs, T>& down, Stages stages,
                                 EpilogueTerm... epilogue_terms) {
  static_assert(Stages::kWidth == count_feed_forward_stage_elements(Inputs, Outputs));
  const FeedForwardWeights weights(up, down, stages.data);
  weights.prefetch(0);
  const int first = warp_index() * kTile;
  const WarpTile<Inputs, T> x = load_lhs<T>(in, out.count, first);
  WarpTile<Outputs, float> accumulators{};
  DIECAST_UNROLL_UP_TO(1)
  for (int stage = 0; stage < weights.kStageCount; ++stage) {
    // After the barrier this stage is loaded, and no warp still reads the other.
    wait_for_copies();
    __syncthreads();
    weights.prefetch(stage + 1);
    if (first >= out.count) continue;
    DIECAST_UNROLL
    for (int offset = 0; offset < kStagedHiddenTiles; ++offset) {
      const int h = stage * kStagedHiddenTiles + offset;
      if (count_tiles(Hidden) % kStagedHiddenTiles != 0 && h >= count_tiles(Hidden)) break;
      // The bias is added last, so that the MMAs hide its latency.
      const Tile<float> hidden_bias =
          sum_epilogue_terms(out.count, first, stage * kStagedHiddenTiles, offset, bias);
      Tile<float> hidden_accumulator{};
      DIECAST_UNROLL
      for (int k = 0; k < x.kTiles; ++k) multiply_add(hidden_accumulator, x.tiles[k], weights.load_up(h, k));
      hidden_accumulator += hidden_bias;
      for_each_element(hidden_accumulator,
                       [](int, int, float& value) { value = activate<kActivation>(value); });
      const Tile<T> hidden = convert<T>(hidden_accumulator);
      DIECAST_UNROLL
      for (int n = 0; n < accumulators.kTiles; ++n)
        multiply_add(accumulators.tiles[n], hidden, weights.load_down(h, n));
    }
  }
  if (first < out.count) {
    // All loads precede the stores, which nvcc assumes may alias them.
    DIECAST_UNROLL
    for (int n = 0; n < accumulators.kTiles; ++n)
      accumulators.tiles[n] += sum_epilogue_terms(out.count, first, 0, n, epilogue_terms...);
    store_tiles(accumulators.tiles, out, first, 0);
  }
  __syncthreads();
}

}  // namespace DIECAST_NAMESPACE::cuda
