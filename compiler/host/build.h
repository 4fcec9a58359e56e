// Builds generated source for this machine, through a cache.
#pragma once

#include <filesystem>

#include "compiler/backends/common/toolchain.h"

namespace diecast {

// The path of the result, in $XDG_CACHE_HOME/diecast.
std::filesystem::path build_cached(const Build& build);

// Runs a program without a shell, with both of its output streams going to `log`. True if it succeeds.
bool run_program(const std::vector<std::string>& command, const std::filesystem::path& log);

}  // namespace diecast
