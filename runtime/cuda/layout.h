// Packed weight layouts and kernel memory requirements. Host-only C++, shared by the compiler and the
// kernels.
#ifndef DIECAST_CUDA_LAYOUT_H
#define DIECAST_CUDA_LAYOUT_H

#include <cstddef>
#include <cstdint>

#include "../ops.h"

namespace DIECAST_NAMESPACE::cuda {

// The 16-bit storage and operand types. Accumulators are always float.
enum class Half : std::uint16_t {};
enum class BFloat : std::uint16_t {};

inline constexpr int kLanes = 32, kWarps = 8,
                     kThreads = kLanes * kWarps;   // the default block, and the largest
inline constexpr int kTile = 16;                   // M, N and K of a warp-level MMA tile
inline constexpr int kBlockRows = kTile * kWarps;  // one row tile per warp
inline constexpr int kPanel = 64;                  // columns that a warp accumulates at once

// Shared memory per block that every GPU from sm_80 on supports. Two such blocks fit in an H100's SM.
inline constexpr std::size_t kMinSharedMemoryPerBlock = std::size_t{99} << 10;
// Larger scratch spills to the workspace, which is sized for this many blocks.
inline constexpr int kSpillingBlocks = 264;

constexpr int min(int a, int b) { return a < b ? a : b; }
constexpr int count_tiles(int count) { return (count + kTile - 1) / kTile; }

// The row stride of scratch, in elements. An odd number of tiles avoids bank conflicts within a warp.
constexpr int get_scratch_pitch(int width) {
  return width % kTile == 0 ? (width / kTile | 1) * kTile : width;
}

// A packed matrix for linear(): zero-padded tiles in fragment order.
template <int Inputs, int Outputs, class T>
struct alignas(64) Matrix {
  using Operand = T;
  static constexpr int kInputs = Inputs, kOutputs = Outputs;
  T tiles[count_tiles(Outputs)][count_tiles(Inputs)][kTile * kTile];
};

// Returns the element offset of a weight in Matrix::tiles. Each lane loads 16 bytes at a time.
constexpr std::size_t get_matrix_index(int input, int output, int inputs, int element_bytes) {
  const int k = input % kTile, n = output % kTile;
  const int lane = (n / 4 * 2 + n % 2) * 4 + k / 4, half = n / 2 % 2;
  const int fragment = element_bytes == 4 ? half * kLanes + lane : lane * 2 + half;
  const std::size_t tile = static_cast<std::size_t>(output / kTile) * count_tiles(inputs) + input / kTile;
  return tile * kTile * kTile + static_cast<std::size_t>(fragment * 4 + k % 4);
}

// A Performer's projection matrix.
template <int HeadWidth, int Count, class T>
using Projection = Matrix<HeadWidth, Count, T>;

// Exponential features overflow f16 and amplify rounding errors, so their projection matrix is always f32.
constexpr bool needs_float_projection(Features kind) {
  return kind != Features::kRelu && kind != Features::kGelu;
}

// The size of one head's context. Each feature tile holds the tiles of Σ v·φ(k), followed by Σ φ(k).
constexpr int get_context_floats(int head_width, int features) {
  return count_tiles(features) * (count_tiles(head_width) * kTile * kTile + kTile);
}

// A Performer that is a step by itself copies up to this many keys and values of a head to shared memory.
constexpr int count_staged_tokens(int head_width, int element_bytes) {
  return min(
      256, (48 << 10) / (2 * get_scratch_pitch(round_up(head_width, kTile)) * element_bytes) / kTile * kTile);
}
constexpr int get_performer_temporary(int head_width, int element_bytes) {
  return 2 * count_staged_tokens(head_width, element_bytes) * get_scratch_pitch(round_up(head_width, kTile)) *
         element_bytes;
}

// The tiles of one head's queries and outputs that a warp's registers hold.
constexpr int count_performer_read_tiles(int head_width, int element_bytes) {
  return element_bytes == 2 && head_width <= 64 ? min(4, 9 / count_tiles(head_width)) : 1;
}

// feed_forward() streams its weights through two stages, each with this many tiles of hidden units.
inline constexpr int kStagedHiddenTiles = 2;
constexpr int count_feed_forward_stage_elements(int inputs, int outputs) {
  return 2 * kStagedHiddenTiles * (count_tiles(inputs) + count_tiles(outputs)) * kTile * kTile;
}

// Lanes per row in an unfused LayerNorm.
constexpr int count_norm_lanes(int width) { return width <= 128 ? 4 : kLanes; }

// True if a warp's registers can hold 16 operand rows of this width, plus accumulators of the same shape.
constexpr bool fits_registers(int width, int element_bytes) { return width * element_bytes <= 256; }

constexpr int count_staged_keys(int element_bytes) { return 128 / element_bytes; }
// An odd number of 16-byte vectors, which makes ldmatrix free of bank conflicts.
constexpr int get_stage_pitch(int head_width) { return count_tiles(head_width) * kTile + 8; }

// Shared memory for double-buffered key and value blocks, in bytes.
constexpr int get_attention_temporary(int head_width, int element_bytes) {
  if (!fits_registers(head_width, element_bytes)) return 0;
  return 4 * count_staged_keys(element_bytes) * get_stage_pitch(head_width) * element_bytes;
}

// With split keys, each split has a row for each query: the partial result, and each head's log-sum-exp.
constexpr int get_split_pitch(int width, int heads) { return round_up(width + heads, 4); }

// Whether a warp's registers can hold two tiles of queries with their scores and outputs.
constexpr bool fits_two_query_tiles(int head_width, int element_bytes) {
  return head_width <= 64 && element_bytes == 2;
}

// The launch shape of a step, and the resources of each thread block. Sizes are in bytes, and multiples
// of 16.
struct LaunchConfig {
  std::size_t temporary = 0;        // kernel temporaries, always in shared memory
  std::size_t scratch = temporary;  // `temporary` plus the step's intermediates
  std::size_t cached = 0;           // weights cached in the remaining shared memory
  int blocks = 1;                   // minimum blocks per SM, for __launch_bounds__
  int threads = kThreads;
  int warp_rows = kTile;      // queries per warp in attention
  int phases = 1;             // launches of the step, each of which reads the results of the last
  std::size_t workspace = 0;  // global memory that the tasks of one sequence share

  constexpr bool spills() const { return scratch > kMinSharedMemoryPerBlock; }
  constexpr std::size_t required() const { return spills() ? temporary : scratch; }
  constexpr std::size_t shared_bytes() const { return required() + cached; }
  // Whether a block has state that is worth keeping for several tasks.
  constexpr bool is_persistent() const { return cached > 0 || spills(); }
};

// The sizes of a workspace's regions, in bytes.
struct Footprint {
  std::size_t buffers = 0;
  std::size_t steps = 0;    // the most that a step needs for its workspace, or for its spilled scratch
  std::size_t library = 0;  // the cuBLASLt workspace

  static constexpr std::size_t kFlags = 256;
  constexpr std::size_t bytes() const { return kFlags + library + buffers + steps; }
};

// The cuBLASLt workspace size that NVIDIA recommends for Hopper.
inline constexpr std::size_t kLibraryBytes = std::size_t{32} << 20;

}  // namespace DIECAST_NAMESPACE::cuda

#endif
