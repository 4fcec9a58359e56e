// The packed weight layout and the scratch size of the GEMM. Both are the same on every CPU, and the compiler
// reads them from here.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <numbers>

#include "../../tensor.h"

namespace DIECAST_NAMESPACE {

// The version of the packed layout. Weights of another version are rejected.
inline constexpr int kMatrixRevision = 2;

// The type of both operands of a GEMM. Accumulators are f32 or int32.
enum class Operand { kF32, kBf16, kInt16, kInt8 };

// One, two or four operands that are adjacent along K, packed into 32 bits.
using KGroup = std::uint32_t;
constexpr int get_k_group_size(Operand type) {
  return type == Operand::kF32 ? 1 : type == Operand::kInt8 ? 4 : 2;
}

inline constexpr int kNr = 16;     // the columns of a micro-panel: the lanes of the widest vector
inline constexpr int kPanel = 64;  // the columns of a panel: the unit of partitioning
inline constexpr int kMaxKc = 1024;
// Quantizing the operands of a shallower GEMM would cost more time than it saves.
inline constexpr int kMinReducedPrecisionDepth = 32;

// Without VNNI, x86 accumulates int8 in int16: the first two operands of each K group in one half of a lane,
// and the others in the other half, over a segment of at most kInt8SegmentLength K groups. Of n segments,
// segment s has the groups s, s + n, and so on, so that the inputs over which an outlier was spread do not
// meet in one accumulator.
inline constexpr int kInt8SegmentLength = 8;
constexpr int count_int8_segments(int k_groups) {
  return std::max(kNr / 4, static_cast<int>(std::bit_ceil<unsigned>(ceil_div(k_groups, kInt8SegmentLength))));
}

// K is split into blocks of equal depth kc, so that the operands stay in the L2 cache. The last block
// overlaps the previous one where needed, and has zero weights in the overlap.
struct Blocking {
  int blocks, depth, k_groups;
  int multipliers;  // entries after a row's K groups, one for each int8 segment

  constexpr Blocking(int inputs, Operand type)
      : blocks(ceil_div(inputs, kMaxKc)),
        depth(ceil_div(inputs, blocks)),
        k_groups(ceil_div(type == Operand::kInt8 ? round_up(depth, kNr) : depth, get_k_group_size(type))),
        multipliers(type == Operand::kInt8 ? count_int8_segments(k_groups) : 0) {}

  constexpr int first_input(int block, int inputs) const {
    return block + 1 < blocks ? block * depth : inputs - depth;
  }
  // One vector of padding keeps adjacent rows in different cache sets.
  constexpr int get_row_stride() const { return round_up(k_groups + multipliers, kNr) + kNr; }
};

// Winograd's inner product turns a0·w0 + a1·w1 into (a0 + w1)(a1 + w0), minus terms that depend only on the
// row or only on the column.
constexpr bool has_winograd_layout(Operand type) { return type == Operand::kF32 || type == Operand::kInt16; }
inline constexpr int kMinWinogradDepth = 48;
constexpr bool uses_winograd(Operand type, int depth) {
  return has_winograd_layout(type) && depth >= kMinWinogradDepth;
}
// With 16 registers, a shallower f32 GEMM gains less from it than selecting the rows costs.
inline constexpr int kMinWinogradDepthAvx2 = 301;

// The first two thirds of a row's K groups form such pairs. The micro-kernel alternates between a pair and
// one of the remaining groups, and a column is packed in that order if its type has_winograd_layout().
constexpr int count_paired_k_groups(int k_groups) { return k_groups / 3 * 2; }
constexpr int get_packed_k_index(int k_group, int k_groups) {
  if (k_group < count_paired_k_groups(k_groups)) return k_group + k_group / 2;
  return k_group < k_groups / 3 * 3 ? 3 * (k_group - count_paired_k_groups(k_groups)) + 2 : k_group;
}

// In f32 and int8, both operands are multiplied by these pseudo-random signs, stored as 0 and -0. The result
// is unchanged, but no pattern in a row can make Winograd's terms a0·a1 add coherently, or make a rotation
// concentrate the row in one element. An odd number of each four are negative, so that in a constant row the
// terms of two pairs cancel.
alignas(64) inline constexpr auto kSignBits = [] {
  std::array<float, kMaxKc> signs{};
  std::uint64_t state = 1;
  for (int first = 0; first < kMaxKc; first += 4) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    const auto three = static_cast<unsigned>(state >> 61);
    const unsigned four = three | (std::popcount(three) % 2 == 0 ? 8 : 0);
    for (int i = 0; i < 4; ++i) signs[first + i] = four >> i & 1 ? -0.0f : 0.0f;
  }
  return signs;
}();

// The condition under which Winograd's inner product is about as accurate as direct f32 FMAs, for a row a and
// a column w, each of n entries and of norm 1.
//  - The rounding error of direct FMAs is proportional to Σ|a·w|, which is at least kSmallWeight · (L1/L2
//    ratio − small-weight RMS). The L1/L2 ratio is Σ|a| / √n, and the small-weight RMS is that of max(0, 1 −
//    √n·|w| / kSmallWeight). The bound is low only if few features dominate the row and the column may have
//    small weights for exactly those.
//  - Winograd's inner product adds the error of Σ a0·a1 and Σ w0·w1. For each operand x, that is proportional
//    to excess = √(n · Σ(x0·x1)²).
// A row uses it if L1/L2 ratio − kExcessWeight · excess exceeds each column's threshold, which is
// small-weight RMS + kExcessWeight · excess. For Gaussian operands, those are 0.74 and 0.24.
inline constexpr float kSmallWeight = 1.0f / 8;
inline constexpr float kExcessWeight = 1.0f / 12;
// A panel with a column past either limit always uses direct FMAs, and does not raise its matrix's threshold.
inline constexpr float kMaxWinogradThreshold = 0.4f, kMaxExcess = 2;

// VNNI takes an unsigned lhs, so int8 rows have this zero point.
inline constexpr int kInt8Zero = 128;

// int8 operands are rotated by block-diagonal Hadamard matrices, which spread each outlier over a block. This
// is the size of the next block, given the `remaining` inputs of a depth that is a multiple of kNr.
constexpr int get_hadamard_size(int remaining) {
  return std::min(128, static_cast<int>(std::bit_floor<unsigned>(remaining)));
}

// The lhs scale for a Hadamard block. It is proportional to 1/√size, and small enough that no finite row
// overflows.
constexpr float rotation_scale(int size) {
  const int stages = std::countr_zero<unsigned>(size);
  return (stages % 2 ? std::numbers::sqrt2_v<float> / 32 : 1.0f / 16) / static_cast<float>(1 << stages / 2);
}

// The bounds that quantized operands are scaled to: on each magnitude, and on the norm of those in one dot
// product.
struct Limits {
  float max_abs, norm;
};

// Neither a Winograd pair nor a dot product overflows. 46000 is √(2^31), minus a margin for rounding.
inline constexpr Limits kInt16Limits{16383, 46000};

// No segment's accumulator overflows if the norms of its operands are within these, to which rounding adds at
// most 2. In a shallow row, one outlier is a larger part of each segment, so the row gets more of the range.
struct Int8Norms {
  float row, column;

  constexpr bool fit() const { return (row + 2) * (column + 2) < 0x1p15; }
};
inline constexpr Int8Norms kShallowInt8Norms{182, 176}, kDeepInt8Norms{150, 213};
static_assert(kShallowInt8Norms.fit() && kDeepInt8Norms.fit() && 2 * kInt8SegmentLength == 16);

// A row is shallow if adjacent K groups of a segment are in one Hadamard block.
constexpr Int8Norms int8_norms(int k_groups) {
  return count_int8_segments(k_groups) * 4 < get_hadamard_size(kMaxKc) ? kShallowInt8Norms : kDeepInt8Norms;
}

// vpmaddubsw does not saturate if the lhs operands are within kInt8RowMax and each two weights sum to at most
// kInt8PairSum. Rotated weights seldom exceed that by much.
inline constexpr int kInt8RowMax = 106, kInt8PairSum = 154;
static_assert(2 * kInt8RowMax * kInt8PairSum < 1 << 15);
// The maximum multiplier of a segment's accumulators as they are widened.
inline constexpr int kInt8Multiplier = 1000;
static_assert(0x1p16 * (kInt8Multiplier + 1) * count_int8_segments(kMaxKc / 4) < 0x1p31);

template <int Inputs, int Outputs, Operand Type>
struct alignas(64) Matrix {
  static constexpr Blocking kBlocking{Inputs, Type};

  struct MicroPanel {
    KGroup k_groups[kBlocking.k_groups][kNr];
    float scale[kNr];        // the dequantization scale of each column
    KGroup correction[kNr];  // Σ w0·w1 of each column; for int8, kInt8Zero · Σ w
  };

  struct alignas(64) Block {
    MicroPanel micro_panels[ceil_div(Outputs, kNr)];
    float winograd_threshold;  // the threshold for an f32 row to use Winograd's inner product
    bool is_direct[ceil_div(Outputs, kPanel)];
  };

  Block blocks[kBlocking.blocks];
};

// The scratch of linear(), which PackedLhs lays out.
constexpr std::size_t get_linear_temporary(int rows, int inputs, Operand type) {
  const Blocking blocking(inputs, type);
  const std::size_t padded_rows = round_up(rows, kNr);
  return 4 *
         (padded_rows * (blocking.get_row_stride() + 3) + std::size_t{kNr} * round_up(blocking.depth, kNr));
}

}  // namespace DIECAST_NAMESPACE
