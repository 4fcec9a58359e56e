// On AArch64, GCC moves a tile's loads so far ahead that its accumulators spill to the stack.
#include "runtime/cpu/targets.h"

#ifndef WITH_WORKAROUND
#undef DIECAST_KEEP_ORDER
#define DIECAST_KEEP_ORDER
#endif
#include "runtime/cpu/kernels-inl.h"

namespace diecast::HWY_NAMESPACE {

void multiply(const KGroup* a, const KGroup* b, Prefetch prefetch, RowAccumulators* accumulators) {
  multiply_tile_by_lanes<Fmla, 5, 4, PackedLhs<Operand::kF32, 768>>(a, b, prefetch, accumulators);
}

}  // namespace diecast::HWY_NAMESPACE
