// The part of Highway's library that its test macros need when there is a single target.
#include "runtime/cpu/targets.h"
// After targets.h, which configures Highway.
#include <hwy/targets.h>

namespace hwy {

int64_t SupportedTargets() { return HWY_STATIC_TARGET; }
void SetSupportedTargetsForTest(int64_t) {}

}  // namespace hwy
