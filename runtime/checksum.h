// Not inline, so that it is compiled with the model's own source, which is always optimized. In a host's
// debug build it would take over ten times as long.
#pragma once

#include <bit>

#include "weights.h"

namespace DIECAST_NAMESPACE {

// Detects accidental corruption at memory bandwidth. Every step is a bijection, so a change to one word
// always changes the result.
std::uint64_t checksum(std::span<const std::byte> bytes) {
  const auto mix = [](std::uint64_t sum, std::uint64_t word) {
    return std::rotl(sum ^ word, 29) * 0x9e3779b97f4a7c15ULL;
  };
  std::uint64_t lanes[8] = {1, 2, 3, 4, 5, 6, 7, 8};
  for (std::size_t at = 0; at + 64 <= bytes.size(); at += 64) {
#pragma GCC unroll 8
    for (std::size_t lane = 0; lane < 8; ++lane) {
      std::uint64_t word = 0;
      std::memcpy(&word, &bytes[at + 8 * lane], 8);
      lanes[lane] = mix(lanes[lane], word);
    }
  }
  std::uint64_t sum = bytes.size();
  for (const std::uint64_t lane : lanes) sum = mix(sum, lane);
  return sum;
}

}  // namespace DIECAST_NAMESPACE
