// Minimizes a failing stack.
#pragma once

#include <functional>

#include "compiler/config/document.h"

namespace diecast {

// A smaller description for which `fails` still holds. `fails` must be false for an invalid one.
Json shrink(Json stack, const std::function<bool(const Json&)>& fails);

}  // namespace diecast
