// Mutates a description in ways that a user might.
#pragma once

#include <random>

#include "compiler/config/document.h"

namespace diecast {

// One mutation at a random location: an edge-case value, a removal, a copy of another part, or a layer from a
// random stack.
Json corrupt(Json description, std::mt19937& engine);

}  // namespace diecast
