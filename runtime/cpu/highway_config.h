// Selects the instruction sets that kernels are compiled for. Include it before any of Highway.
#ifndef DIECAST_CPU_HIGHWAY_CONFIG_H
#define DIECAST_CPU_HIGHWAY_CONFIG_H

// Highway builds its VNNI target only on request, even where -march=native makes that the baseline. Without
// integer GEMMs, that target would duplicate the AVX-512 one.
#if !defined(DIECAST_F32_ONLY) || defined(__AVX512VNNI__)
#define HWY_WANT_AVX3_DL
#endif
// The portable baseline needs vectors. On some versions of GCC, Highway would select scalars because of a bug
// in an op that the kernels never use.
#define HWY_BROKEN_EMU128 0

// Register tiles need a vector length that is known at compile time. The SSE targets would lengthen every
// build for the sake of CPUs from before 2013.
#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS \
  (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV | HWY_SSSE3 | HWY_SSE4)
#endif

#endif
