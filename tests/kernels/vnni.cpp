// Compiled for one CPU at a time, to see that a build for it has the VNNI instructions.
#include "runtime/cpu/targets.h"
// After targets.h, which configures Highway.
#include "runtime/cpu/kernels-inl.h"

namespace diecast::HWY_NAMESPACE {

Vec both_dots(Vec a, Vec b, Vec sum) { return Int8::dot(a, b, Int16::dot(a, b, sum)); }

}  // namespace diecast::HWY_NAMESPACE
