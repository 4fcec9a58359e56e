#include "compiler/backends/common/toolchain.h"

#include <fmt/format.h>

namespace diecast {

Compiler get_host_compiler(std::string_view more_flags) {
  return {.default_program = "c++",
          .variable = "CXX",
          .package = "g++",
          .flags = fmt::format("{} -std=c++20 -march=native -fPIC -fvisibility=hidden -fno-exceptions {}",
                               DIECAST_CPU_FLAGS, more_flags),
          .flags_variable = "CXXFLAGS"};
}

}  // namespace diecast
