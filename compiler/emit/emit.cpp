#include "compiler/emit/emit.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Regex.h>

#include <filesystem>

#include "compiler/emit/printers.h"
#include "compiler/support/embedded.h"
#include "compiler/support/identifier.h"

namespace diecast {

namespace {

std::vector<NamedTensor> get_names(const std::vector<nn::TensorSpec>& specs) {
  Names members;
  std::vector<NamedTensor> named;
  for (const nn::TensorSpec& spec : specs) {
    named.push_back({spec, members.make_unique_name(spec.name),
                     spec.shape.getElement().isF32() ? "float" : "std::int64_t"});
  }
  return named;
}

std::string print_cmake(const Sources& sources, const Project& project) {
  const std::string text = fmt::format(
      R"(# add_subdirectory() of this directory gives the library diecast::{0}.
{1}

add_library({0} {2})
add_library(diecast::{0} ALIAS {0})
target_include_directories({0} PUBLIC ${{CMAKE_CURRENT_SOURCE_DIR}})
target_compile_features({0} PUBLIC cxx_std_20)
set_target_properties({0} PROPERTIES POSITION_INDEPENDENT_CODE ON)

{3})",
      sources.name, project.start, sources.main_file, project.settings);
  return replace_all(text, "${name}", sources.name);
}

bool is_in(std::string_view directory, std::string_view path) {
  return !directory.empty() && path.starts_with(directory);
}

// Copies the runtime files that `path` includes, transitively.
void add_includes(Sources& sources, const Project& project, const std::filesystem::path& path) {
  const std::string text = sources.files.at(path);
  for (const llvm::StringRef line : llvm::split(text, '\n')) {
    if (!line.starts_with("#include \"")) continue;
    const std::string included =
        (path.parent_path() / line.split('"').second.split('"').first.str()).lexically_normal();
    if (sources.files.contains(included) || is_in(project.excluded_directory, included)) continue;
    sources.files[included] = get_embedded_files().at(included);
    add_includes(sources, project, included);
  }
}

// Generates the header that resets the include guards of the runtime headers in `sources`. They use guards
// instead of `#pragma once` because each model includes them in its own namespace. c_api.h is outside that
// namespace, and is included once.
std::string print_guard_resets(const Sources& sources) {
  std::string text =
      "// Lets one source file include the runtime's headers again, into the namespace of each model.\n";
  const llvm::Regex guard("^#define (DIECAST_[A-Z_]+_H)$", llvm::Regex::Newline);
  for (const auto& [path, contents] : sources.files) {
    llvm::SmallVector<llvm::StringRef> match;
    if (path != "runtime/c_api.h" && guard.match(contents, &match))
      text += fmt::format("#undef {}\n", match[1].str());
  }
  return text;
}

}  // namespace

NamedModel::NamedModel(const Model& model) : Model(model), name(program.getSymName()) {
  const nn::Interface interface = program.interface();
  inputs = get_names(interface.inputs);
  outputs = get_names(interface.outputs);
  dynamic_dims = interface.dynamic_dims;
}

Sources emit(const Model& model) {
  const NamedModel named(model);
  Sources sources{named.name, named.name + model.project.source_suffix};
  for (const auto& [path, text] : get_embedded_files()) {
    if (is_in(model.project.included_directory, path)) sources.files[std::string(path)] = text;
  }
  sources.files[named.name + ".h"] = print_header(named);
  if (!model.labels.empty()) sources.files[named.name + "_labels.h"] = print_labels(named);
  std::string& guard_resets = sources.files[named.name + "_guards.h"];
  add_includes(sources, model.project, named.name + ".h");
  guard_resets = print_guard_resets(sources);
  sources.files[sources.main_file] = print_source(named);
  sources.files["CMakeLists.txt"] = print_cmake(sources, model.project);
  add_includes(sources, model.project, sources.main_file);
  return sources;
}

}  // namespace diecast
