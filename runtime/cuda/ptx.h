// Wrappers of all PTX instructions that the kernels use. sim/ptx.h implements the same functions.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <type_traits>

#include "layout.h"

#ifndef __CUDACC__
#include "sim/ptx.h"
#else

#define DIECAST_DEVICE __device__ __forceinline__
#define DIECAST_UNROLL _Pragma("unroll")
#define DIECAST_PRAGMA(text) _Pragma(#text)
#define DIECAST_UNROLL_UP_TO(count) DIECAST_PRAGMA(unroll count)

namespace DIECAST_NAMESPACE::cuda {

DIECAST_DEVICE std::byte* shared_memory() {
  extern __shared__ __align__(128) std::byte memory[];
  return memory;
}

// The asm is volatile, so each use rereads the register. Otherwise nvcc would hoist the address computations
// of all of a step's kernels out of the task loop, and keep them live in registers.
DIECAST_DEVICE int thread_index() {
  int index;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
  __builtin_assume(index >= 0 && index < kThreads);
  return index;
}

DIECAST_DEVICE bool is_global(const void* address) { return __isGlobal(address) != 0; }

// All kernel memory accesses go through read() and write(), so that the simulator can check them.
template <class T>
DIECAST_DEVICE T read(const T* from) {
  return *from;
}
template <class T>
DIECAST_DEVICE void write(T* to, T value) {
  *to = value;
}

DIECAST_DEVICE float shuffle_xor(float value, int mask) { return __shfl_xor_sync(~0U, value, mask); }

// Marks `value` as warp-uniform, so that nvcc omits divergence handling.
DIECAST_DEVICE int uniform(int value) { return __shfl_sync(~0U, value, 0); }

// One MUFU instruction, where exp2f() takes four to preserve subnormal results.
DIECAST_DEVICE float exp2_or_zero(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

DIECAST_DEVICE float max_or_nan(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

// Rounds two floats to a packed pair of T. Out-of-range values become infinite.
template <class T>
DIECAST_DEVICE std::uint32_t pack(float low, float high) {
  std::uint32_t pair;
  if constexpr (std::is_same_v<T, Half>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

DIECAST_DEVICE float to_float(Half value) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(static_cast<std::uint16_t>(value)));
  return wide;
}

// c += a·b: m16n8k16 for Half and BFloat, m16n8k8 in TF32 for float.
template <class T>
DIECAST_DEVICE void mma(float& c0, float& c1, float& c2, float& c3, const std::uint32_t (&a)[4],
                        const std::uint32_t (&b)[2]) {
#define DIECAST_MMA(shape, type)                                                      \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type                \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3)                               \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (std::is_same_v<T, Half>) DIECAST_MMA("m16n8k16", "f16");
  if constexpr (std::is_same_v<T, BFloat>) DIECAST_MMA("m16n8k16", "bf16");
  if constexpr (std::is_same_v<T, float>) DIECAST_MMA("m16n8k8", "tf32");
#undef DIECAST_MMA
}

// Transposes an 8×8 matrix of 16-bit elements, of which each lane holds a pair.
DIECAST_DEVICE std::uint32_t movmatrix(std::uint32_t pair) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
  return pair;
}

// Loads four 8×8 matrices from shared memory. Lane 8m + r supplies the address of row r of matrix m.
template <bool kTransposed>
DIECAST_DEVICE void ldmatrix(std::uint32_t (&pairs)[4], const void* row) {
  const auto address = static_cast<std::uint32_t>(__cvta_generic_to_shared(row));
#define DIECAST_LDMATRIX(form)                                                            \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])           \
               : "r"(address)                                                             \
               : "memory")
  if constexpr (kTransposed) DIECAST_LDMATRIX(".trans");
  if constexpr (!kTransposed) DIECAST_LDMATRIX("");
#undef DIECAST_LDMATRIX
}

// Starts an asynchronous 16-byte copy from global to shared memory, if `condition` holds.
DIECAST_DEVICE void copy_async(void* to, const void* from, bool condition = true) {
  asm volatile("{\n.reg .pred p;\nsetp.ne.b32 p, %2, 0;\n@p cp.async.cg.shared.global [%0], [%1], 16;\n}"
               :
               : "r"(static_cast<std::uint32_t>(__cvta_generic_to_shared(to))),
                 "l"(__cvta_generic_to_global(from)), "r"(static_cast<int>(condition))
               : "memory");
}

// Ends a group of this thread's copies.
DIECAST_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" : : : "memory"); }

// Waits for this thread's copies, except those of its last kPendingGroups groups. Other threads see them
// after a barrier.
template <int kPendingGroups = 0>
DIECAST_DEVICE void wait_for_copies() {
  if constexpr (kPendingGroups == 0) commit_copies();
  asm volatile("cp.async.wait_group %0;" : : "n"(kPendingGroups) : "memory");
}

// For a programmatic dependent launch: waits until the stream's previous grid has finished and its writes are
// visible, and then lets the next grid become resident. No global access may precede it.
DIECAST_DEVICE void wait_for_previous_grid() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;\ngriddepcontrol.launch_dependents;" : : : "memory");
#endif
}

}  // namespace DIECAST_NAMESPACE::cuda

#endif
