// Bad input, as opposed to an internal error. The command line prints it and exits with status 1.
#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

namespace diecast {

struct InputError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A message gives the file and the location, then the cause, then the fix.
template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  throw InputError(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace diecast
