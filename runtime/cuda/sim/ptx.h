// The functions of ../ptx.h, on the simulator.
#pragma once

#include <cstring>
#include <type_traits>

#include "../layout.h"
#include "simulator.h"

#define DIECAST_DEVICE inline
#define DIECAST_UNROLL
#define DIECAST_UNROLL_UP_TO(count)

// NOLINTNEXTLINE(bugprone-reserved-identifier)
inline void __syncthreads() { cuda_sim::sync_warp(cuda_sim::Instruction::kBarrier); }

namespace DIECAST_NAMESPACE::cuda {

inline std::byte* shared_memory() { return cuda_sim::shared_start; }
inline int thread_index() { return static_cast<int>(threadIdx.x); }
inline bool is_global(const void* address) { return !cuda_sim::shared_extent.holds(address, 1); }

template <class T>
inline T read(const T* from) {
  cuda_sim::check_access(from, sizeof(T), cuda_sim::Access::kLoad);
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

template <class T>
inline void write(T* to, T value) {
  cuda_sim::check_access(to, sizeof(T), cuda_sim::Access::kStore);
  std::memcpy(to, &value, sizeof(T));
}

inline float shuffle_xor(float value, int mask) {
  cuda_sim::Registers& lane = *cuda_sim::registers;
  lane.a[0] = __float_as_uint(value);
  lane.b[0] = mask;
  cuda_sim::sync_warp(cuda_sim::Instruction::kShuffleXor);
  return __uint_as_float(lane.result[0]);
}

inline int uniform(int value) {
  cuda_sim::sync_warp(cuda_sim::Instruction::kConverge);
  return value;
}

inline float exp2_or_zero(float x) { return x < -126 ? 0 : exp2f(x); }

inline float max_or_nan(float a, float b) { return a < b || std::isnan(b) ? b : a; }

template <class T>
inline std::uint32_t pack(float low, float high) {
  const auto round = std::is_same_v<T, Half> ? cuda_sim::to_f16 : cuda_sim::to_bf16;
  return round(low) | std::uint32_t{round(high)} << 16;
}

inline float to_float(Half value) { return cuda_sim::from_f16(static_cast<std::uint16_t>(value)); }

template <class T>
inline void mma(float& c0, float& c1, float& c2, float& c3, const std::uint32_t (&a)[4],
                const std::uint32_t (&b)[2]) {
  using enum cuda_sim::Instruction;
  cuda_sim::Registers& lane = *cuda_sim::registers;
  std::memcpy(lane.a, a, sizeof(a));
  std::memcpy(lane.b, b, sizeof(b));
  lane.c[0] = c0;
  lane.c[1] = c1;
  lane.c[2] = c2;
  lane.c[3] = c3;
  cuda_sim::sync_warp(std::is_same_v<T, Half> ? kMmaF16 : std::is_same_v<T, BFloat> ? kMmaBf16 : kMmaTf32);
  c0 = lane.c[0];
  c1 = lane.c[1];
  c2 = lane.c[2];
  c3 = lane.c[3];
}

inline std::uint32_t movmatrix(std::uint32_t pair) {
  cuda_sim::Registers& lane = *cuda_sim::registers;
  lane.a[0] = pair;
  cuda_sim::sync_warp(cuda_sim::Instruction::kMovmatrix);
  return lane.result[0];
}

template <bool kTransposed>
inline void ldmatrix(std::uint32_t (&pairs)[4], const void* row) {
  using enum cuda_sim::Instruction;
  cuda_sim::check_access(row, 16, cuda_sim::Access::kLoad, cuda_sim::kShared);
  cuda_sim::Registers& lane = *cuda_sim::registers;
  lane.address = row;
  cuda_sim::sync_warp(kTransposed ? kLdmatrixTransposed : kLdmatrix);
  std::memcpy(pairs, lane.result, sizeof(pairs));
}

using cuda_sim::commit_copies;

inline void copy_async(void* to, const void* from, bool condition = true) {
  if (condition) cuda_sim::copy_async(to, from);
}

template <int kPendingGroups = 0>
inline void wait_for_copies() {
  if constexpr (kPendingGroups == 0) commit_copies();
  cuda_sim::wait_for_copy_groups(kPendingGroups);
}

inline void wait_for_previous_grid() { cuda_sim::registers->has_waited = true; }

}  // namespace DIECAST_NAMESPACE::cuda
