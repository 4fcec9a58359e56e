#include "compiler/backends/cuda/toolchain.h"

#include <dlfcn.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Process.h>

#include <set>

#include "compiler/emit/text.h"
#include "compiler/support/embedded.h"
#include "compiler/support/input_error.h"

namespace diecast {

namespace {

constexpr const char* kSimulatorDirectory = "runtime/cuda/sim/";
constexpr const char* kSimulatorDependencies = "a C++20 compiler, and Boost.Context (libboost-context-dev)";

constexpr const char* kGpuProject = R"(cmake_minimum_required(VERSION 3.25.1)
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 80 90)
endif()
project(${name} LANGUAGES CXX CUDA))";

constexpr const char* kSimulatedLibrary = R"(# It runs on a simulated GPU.
if(NOT TARGET cuda_sim)
  add_subdirectory(runtime/cuda/sim)
endif()
set_source_files_properties(${name}.cu PROPERTIES LANGUAGE CXX)
target_compile_options(${name} PRIVATE -O2)
target_link_libraries(${name} PUBLIC cuda_sim)
)";

// The architectures in CUDAARCHS, as in CMake, or else those of the host's GPUs. Querying the driver avoids a
// build that could not run. Each is a number and a suffix, such as the "a" of sm_90a.
std::set<std::pair<int, std::string>> find_architectures() {
  std::set<std::pair<int, std::string>> found;
  llvm::SmallVector<llvm::StringRef> listed;
  const std::string given = llvm::sys::Process::GetEnv("CUDAARCHS").value_or("");
  llvm::SplitString(given, listed, ";");
  for (llvm::StringRef name : listed) {
    if (int number = 0; !name.consumeInteger(10, number))
      found.emplace(number, name.take_while(llvm::isAlpha));
  }
  if (!found.empty()) return found;

  void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  const auto succeeds = [&](const char* name, auto... arguments) {
    void* const function = driver ? dlsym(driver, name) : nullptr;
    return function && reinterpret_cast<int (*)(decltype(arguments)...)>(function)(arguments...) == 0;
  };
  constexpr int kMajor = 75, kMinor = 76;  // the device attributes for the compute capability
  int device = 0, major = 0, minor = 0;
  for (int index = 0; succeeds("cuInit", 0U) && succeeds("cuDeviceGet", &device, index); ++index) {
    if (succeeds("cuDeviceGetAttribute", &major, kMajor, device) &&
        succeeds("cuDeviceGetAttribute", &minor, kMinor, device))
      found.emplace(10 * major + minor, "");
  }
  return found;
}

std::string get_architecture_flags() {
  std::string flags;
  for (const auto& [number, suffix] : find_architectures()) {
    if (number >= 80) flags += fmt::format(" -gencode=arch=compute_{0}{1},code=sm_{0}{1}", number, suffix);
  }
  if (flags.empty()) {
    reject(
        "found no NVIDIA GPU of sm_80 or later, or no driver for it; --target cuda-sim runs the same "
        "source without one");
  }
  return flags;
}

// The simulator is model-independent, and takes longer to build than most models.
Build make_simulator_object() {
  Build build{.sources = {.name = "cuda_sim"},
              .compiler = get_host_compiler("-O3 -ffp-contract=fast -r"),
              .inputs = {"-I", kSimulatorDirectory},
              .suffix = "o",
              .dependencies = kSimulatorDependencies};
  for (const auto& [path, text] : get_embedded_files()) {
    if (!path.starts_with(kSimulatorDirectory)) continue;
    build.sources.files[std::string(path)] = text;
    if (path.ends_with(".cpp")) build.inputs.emplace_back(path);
  }
  return build;
}

}  // namespace

Project get_gpu_project() {
  return {.source_suffix = ".cu",
          .start = kGpuProject,
          .settings = replace_all(get_embedded_files().at("cmake/cuda_library.cmake"),
                                  "${DIECAST_CUDA_FLAGS}", DIECAST_CUDA_FLAGS),
          .excluded_directory = kSimulatorDirectory};
}

Build get_gpu_build(const Sources& sources) {
  const std::string flags = fmt::format("{}{} -shared -Xcompiler=-fPIC,-fvisibility=hidden",
                                        DIECAST_CUDA_FLAGS, get_architecture_flags());
  return {.sources = sources,
          .compiler = {.default_program = "nvcc",
                       .variable = "CUDACXX",
                       .package = "the CUDA toolkit",
                       .flags = flags,
                       .flags_variable = "CUDAFLAGS"},
          .inputs = {sources.main_file},
          .libraries = {"cublasLt"},
          .dependencies = "the CUDA toolkit, with cuBLASLt"};
}

Project get_simulator_project() {
  return {.source_suffix = ".cu",
          .start = kHostProject,
          .settings = kSimulatedLibrary,
          .included_directory = kSimulatorDirectory};
}

Build get_simulator_build(const Sources& sources) {
  return {.sources = sources,
          .compiler = get_host_compiler("-shared"),
          .inputs = {"-I", kSimulatorDirectory, "-xc++", sources.main_file, "-xnone"},
          .objects = {make_simulator_object()},
          .libraries = {"boost_context"},
          .dependencies = kSimulatorDependencies};
}

}  // namespace diecast
