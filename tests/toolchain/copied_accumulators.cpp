// Around the VNNI intrinsic, GCC copies a tile's accumulators from register to register.
#include "runtime/cpu/targets.h"
// After targets.h, which configures Highway.
#include "runtime/cpu/kernels-inl.h"

namespace diecast::HWY_NAMESPACE {

#ifdef WITH_WORKAROUND
using Math = Int16;
#else
struct Math {
  static HWY_INLINE Vec dot(Vec a, Vec b, Vec accumulator) {
    return as_floats(IntVec{_mm512_dpwssd_epi32(as_ints(accumulator).raw, as_ints(a).raw, as_ints(b).raw)});
  }
};
#endif

void multiply(const KGroup* a, const KGroup* b, Prefetch prefetch, RowAccumulators* accumulators) {
  multiply_tile<Math, false, 5, 4, PackedLhs<Operand::kInt16, 768>>(a, b, prefetch, accumulators);
}

}  // namespace diecast::HWY_NAMESPACE
