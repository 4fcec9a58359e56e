// On AVX2, compilers regroup a tile's integer accumulators until they spill to the stack.
#include "runtime/cpu/targets.h"
// After targets.h, which configures Highway.
#include "runtime/cpu/kernels-inl.h"

namespace diecast::HWY_NAMESPACE {

#ifdef WITH_WORKAROUND
using Math = Int16;
#else
struct Math {
  static HWY_INLINE Vec dot(Vec a, Vec b, Vec accumulator) {
    const IntVec products{_mm256_madd_epi16(as_ints(a).raw, as_ints(b).raw)};
    return as_floats(hn::Add(as_ints(accumulator), products));
  }
};
#endif

void multiply(const KGroup* a, const KGroup* b, Prefetch prefetch, RowAccumulators* accumulators) {
  multiply_tile<Math, false, 6, 2, PackedLhs<Operand::kInt16, 768>>(a, b, prefetch, accumulators);
}

}  // namespace diecast::HWY_NAMESPACE
