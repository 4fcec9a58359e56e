// The warp-wide instructions, with the lane layouts of the PTX manual. There, lane 4g + t has the
// groupID g and the threadID_in_group t.
#include <algorithm>
#include <bit>
#include <cstring>

#include "simulator.h"

namespace cuda_sim {
namespace {

constexpr int kLanes = 32;

// A register holds Depth / 8 adjacent elements along K. element(register, i) decodes element i.
template <int Depth, class Decode>
void mma(Registers* lanes, Decode element) {
  constexpr int kPacked = Depth / 8;
  ++launch_counts.mma_instructions;
  double a[16][Depth], b[Depth][8], c[16][8];
  for (int lane = 0; lane < kLanes; ++lane) {
    const int g = lane / 4, t = lane % 4;
#pragma GCC unroll 4
    for (int r = 0; r < 4; ++r) {
      c[g + r / 2 * 8][2 * t + r % 2] = lanes[lane].c[r];
#pragma GCC unroll 2
      for (int i = 0; i < kPacked; ++i) {
        a[g + r % 2 * 8][r / 2 * Depth / 2 + t * kPacked + i] = element(lanes[lane].a[r], i);
        if (r < 2) b[r * Depth / 2 + t * kPacked + i][g] = element(lanes[lane].b[r], i);
      }
    }
  }
  for (int k = 0; k < Depth; ++k) {
#pragma GCC unroll 16
    for (int row = 0; row < 16; ++row) {
      for (int column = 0; column < 8; ++column) c[row][column] += a[row][k] * b[k][column];
    }
  }
  for (int lane = 0; lane < kLanes; ++lane) {
#pragma GCC unroll 4
    for (int r = 0; r < 4; ++r) {
      // PTX leaves the rounding mode unspecified. Rounding toward zero is the worst case.
      const auto sum = std::bit_cast<std::uint64_t>(c[lane / 4 + r / 2 * 8][lane % 4 * 2 + r % 2]);
      lanes[lane].c[r] = static_cast<float>(std::bit_cast<double>(sum >> 29 << 29));
    }
  }
}

// Distributes an 8×8 matrix: lane 4g + t gets columns 2t and 2t + 1 of row g.
void distribute_to_lanes(const std::uint16_t (&matrix)[8][8], bool transposed, Registers* lanes, int result) {
  const auto at = [&](int row, int column) -> std::uint32_t {
    return transposed ? matrix[column][row] : matrix[row][column];
  };
  for (int lane = 0; lane < kLanes; ++lane) {
    lanes[lane].result[result] = at(lane / 4, lane % 4 * 2) | at(lane / 4, lane % 4 * 2 + 1) << 16;
  }
}

void movmatrix(Registers* lanes) {
  std::uint16_t matrix[8][8];
  for (std::size_t lane = 0; lane < kLanes; ++lane)
    std::memcpy(&matrix[lane / 4][lane % 4 * 2], lanes[lane].a, 4);
  distribute_to_lanes(matrix, true, lanes, 0);
}

void ldmatrix(Registers* lanes, bool transposed) {
  ++counters.ldmatrix;
  for (int m = 0; m < 4; ++m) {
    std::uint16_t matrix[8][8];
    int rows_in_banks[8] = {};  // a row covers four of the 32 banks
    for (int row = 0; row < 8; ++row) {
      const void* const address = lanes[8 * m + row].address;
      std::memcpy(matrix[row], address, 16);
      ++rows_in_banks[reinterpret_cast<std::uintptr_t>(address) / 16 % 8];
    }
    counters.ldmatrix_conflicts += *std::max_element(rows_in_banks, rows_in_banks + 8) - 1;
    distribute_to_lanes(matrix, transposed, lanes, m);
  }
}

}  // namespace

void execute(Instruction instruction, Registers* lanes) {
  switch (instruction) {
    case Instruction::kShuffleXor:
      for (int lane = 0; lane < kLanes; ++lane)
        lanes[lane].result[0] = lanes[(lane ^ lanes[lane].b[0]) % kLanes].a[0];
      return;
    case Instruction::kMmaF16:
      return mma<16>(lanes, [](std::uint32_t pair, int i) { return from_f16(pair >> 16 * i); });
    case Instruction::kMmaBf16:
      return mma<16>(lanes, [](std::uint32_t pair, int i) { return from_bf16(pair >> 16 * i); });
    case Instruction::kMmaTf32:
      return mma<8>(lanes, [](std::uint32_t bits, int) { return __uint_as_float(bits & 0xffffe000); });
    case Instruction::kMovmatrix: return movmatrix(lanes);
    case Instruction::kLdmatrix:
    case Instruction::kLdmatrixTransposed:
      return ldmatrix(lanes, instruction == Instruction::kLdmatrixTransposed);
    case Instruction::kExit:
    case Instruction::kBarrier:
    case Instruction::kConverge: return;
  }
}

}  // namespace cuda_sim
