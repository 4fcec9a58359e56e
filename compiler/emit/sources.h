// A generated source directory.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace diecast {

struct Sources {
  std::string name;
  std::string main_file{};
  std::map<std::string, std::string> files{};  // by path relative to the directory

  std::string weights_file() const { return name + ".weights.safetensors"; }
};

// The files that a back end adds to the directory. In its CMake text, ${name} is the model's name.
struct Project {
  std::string source_suffix;
  std::string start;     // of the CMakeLists.txt, up to its project()
  std::string settings;  // of the library
  // Runtime directories that are copied entirely or not at all, regardless of the source's includes.
  std::string included_directory{}, excluded_directory{};
};

}  // namespace diecast
