// GCC for AVX-512 squares only lane 0 of each row.
//
// To vectorize the four additions, it removes the loop's branch. The multiplication becomes a masked one,
// and the mask is the condition itself: 1, where it should be all ones.
#include <immintrin.h>

#ifdef WITH_WORKAROUND
#include "runtime/cpu/workarounds.h"
DIECAST_KEEP_BRANCHES
#endif

// Weak, so that it is neither inlined nor specialized for its caller.
[[gnu::weak]] void square_or_clear(__m512* __restrict rows, float* __restrict sums,
                                   const float* __restrict terms, int count, int keep) {
  for (int r = 0; r < count; ++r) {
    sums[4 * r] = terms[4 * r] + 1;
    sums[4 * r + 1] = terms[4 * r + 1] + 1;
    sums[4 * r + 2] = terms[4 * r + 2] + 1;
    sums[4 * r + 3] = terms[4 * r + 3] + 1;
    const __m512 squared = keep > 0 ? rows[r] * rows[r] : _mm512_setzero_ps();
    rows[r] = squared + 1;
  }
}

int main() {
  const volatile int one = 1;
  __m512 row = _mm512_set1_ps(2);
  float sums[4];
  const float terms[4] = {};
  square_or_clear(&row, sums, terms, one, one);
  return row[1] == 5 ? 0 : 1;
}
