// What the kernels need outside Highway's per-target namespaces. Include it before any of Highway.
#pragma once

#include "highway_config.h"
// Its pragmas apply only to what follows.
#include "workarounds.h"

// DIECAST_KERNEL marks a non-inlined function with all of its lambdas inlined. Flattening stops at a
// HWY_INLINE function, so helpers that take a large lambda are not HWY_INLINE.
#if defined(__SANITIZE_ADDRESS__)
// Unrolled and instrumented, the kernels would take many minutes to compile.
#define DIECAST_UNROLL
#define DIECAST_KERNEL __attribute__((noinline))
#else
#define DIECAST_UNROLL _Pragma("GCC unroll 32")
#define DIECAST_KERNEL __attribute__((noinline, flatten))
#endif

#include <sys/auxv.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>
#include <utility>

#include "../ops.h"
#include "attention/layout.h"
#include "layout.h"
#include "threading/executor.h"

namespace DIECAST_NAMESPACE {

// Winograd's inner product trades multiplications for additions, which pays where the vector
// adders are separate from the multipliers.
inline bool has_separate_adders() {
#if defined(__x86_64__)
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

}  // namespace DIECAST_NAMESPACE
