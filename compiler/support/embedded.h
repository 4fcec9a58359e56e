// Source files embedded in the compiler: the runtime, its CMake settings, the schema and the model families.
#pragma once

#include <map>
#include <string_view>

namespace diecast {

// By their paths from the root of the source tree.
const std::map<std::string_view, std::string_view>& get_embedded_files();

}  // namespace diecast
