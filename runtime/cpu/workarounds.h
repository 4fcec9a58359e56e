// Bugs in compilers and in Highway, and the versions on which the kernels work around them. Each has a
// reproducer in Diecast's tests/toolchain. A workaround is enabled for every version not known to be fixed.
#pragma once

#if defined(__GNUC__) && !defined(__clang__)
#define DIECAST_GCC (__GNUC__ * 100 + __GNUC_MINOR__)
#else
#define DIECAST_GCC 0
#endif

// dropped_store.cpp: objects of two types share a stack slot, and each starts with the same bytes. GCC drops
// the second store as redundant, and then moves a load before the first, whose type cannot alias it. So a
// view of a tensor gets a stride of garbage. The pragma must also reach generated code, which makes views.
#if defined(__aarch64__) && DIECAST_GCC && DIECAST_GCC < 1403
#pragma GCC optimize("no-strict-aliasing")
#endif

// scalar_mask.cpp: on AVX-512, GCC can turn `condition ? vector : zeros` in a loop into an instruction whose
// mask is the condition, which selects lane 0 alone. GCC 16.2 still does.
#if DIECAST_GCC
#define DIECAST_KEEP_BRANCHES _Pragma("GCC optimize(\"no-tree-loop-if-convert\")")
#else
#define DIECAST_KEEP_BRANCHES
#endif

// copied_accumulators.cpp and spilled_accumulators.cpp: with intrinsics, GCC copies a tile's integer
// accumulators between registers (VNNI), or reassociates them until they spill to the stack (AVX2). GCC 16.2
// still does both, and Clang 22 the second, so dot_x86-inl.h uses assembly for every version.

// hoisted_loads.cpp: on AArch64, GCC hoists a tile's loads so far that its accumulators spill to the stack.
#if defined(__aarch64__) && DIECAST_GCC
#define DIECAST_KEEP_ORDER asm volatile("")
#else
#define DIECAST_KEEP_ORDER
#endif

// truncated_bytes.cpp: on AVX3_DL, TruncateTo picks the wrong bytes of 32-bit lanes.
#define DIECAST_HWY_TRUNCATES_WRONGLY (HWY_MAJOR == 1 && HWY_MINOR < 1)
