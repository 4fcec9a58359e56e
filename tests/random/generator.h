// Random stacks of layers, for testing the compiler against the interpreter.
#pragma once

#include "compiler/config/document.h"

namespace diecast {

// A valid description, with odd widths, dimensions of size 1, bounds, and any kind of layer and option.
Json generate_random_stack(std::uint64_t seed);

// One layer with random options, and with a size next to an entry of thresholds.h. Consecutive seeds take
// both sides of each entry in turn.
Json generate_threshold_stack(std::uint64_t seed);

}  // namespace diecast
