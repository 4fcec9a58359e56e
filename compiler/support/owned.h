// A C library's object, with the function that frees it.
#pragma once

#include <memory>

namespace diecast {

template <class T, auto kFree>
using Owned = std::unique_ptr<T, std::integral_constant<decltype(kFree), kFree>>;

}  // namespace diecast
