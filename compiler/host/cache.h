// A cache of built files in $XDG_CACHE_HOME/diecast, which is safe for concurrent processes.
#pragma once

#include <functional>

#include "compiler/io/temporary_directory.h"

namespace diecast {

// The path of the file called `key`. If there is none yet, or a corrupt one, `make` writes one into the
// directory that it is given, and returns its path. Only finished files enter the cache.
std::filesystem::path get_cached_file(
    const std::string& key, const std::function<std::filesystem::path(const TemporaryDirectory&)>& make);

}  // namespace diecast
