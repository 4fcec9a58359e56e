// The commands that build a back end's generated source on the host.
#pragma once

#include <optional>

#include "compiler/emit/sources.h"

namespace diecast {

// A program and its flags. Environment variables can override the program and append flags.
struct Compiler {
  std::string default_program, variable;
  std::string package;  // the package to install if the program is missing
  std::string flags, flags_variable;
};

struct Build {
  Sources sources;
  Compiler compiler;
  std::vector<std::string> inputs{};  // options, and paths relative to the source directory
  // Its main_file is a header, which is precompiled with the same flags and included first.
  std::optional<Sources> precompiled_header{};
  std::vector<Build> objects{};  // built first, and linked after the inputs
  std::vector<std::string> libraries{};
  std::string suffix = "so";  // of the built library
  std::string dependencies;   // appended to the error message of a failed build
};

// The C++ compiler, with flags that target the host CPU.
Compiler get_host_compiler(std::string_view more_flags);

// The preamble of a CMakeLists.txt for a C++-only project.
inline constexpr const char* kHostProject = R"(cmake_minimum_required(VERSION 3.20)
project(${name} LANGUAGES CXX))";

}  // namespace diecast
