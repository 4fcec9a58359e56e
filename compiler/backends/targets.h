// The registry of back ends.
#pragma once

#include "compiler/backends/common/target.h"

namespace diecast {

// The first is the default.
const Targets& get_targets();
// Returns null for an unknown name.
const Target* find_target(std::string_view name, std::string_view precision);

}  // namespace diecast
