# Lets `target` and its dependents include "<directory>/...". The root of the source tree is on no include path,
# so a directory cannot include one that it does not link.
function(diecast_export_directory target scope directory)
  cmake_path(RELATIVE_PATH directory BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE name)
  set(root ${PROJECT_BINARY_DIR}/exports/${target})
  file(MAKE_DIRECTORY ${root}/${name})
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${directory} ${directory}/*)
  foreach(entry IN LISTS entries)
    if(NOT EXISTS ${directory}/${entry}/CMakeLists.txt)  # such a directory is a target of its own
      file(CREATE_LINK ${directory}/${entry} ${root}/${name}/${entry} SYMBOLIC)
    endif()
  endforeach()
  target_include_directories(${target} ${scope} ${root})
endfunction()

# Makes the current directory the library diecast_<name>, which may use the libraries that follow. It includes the
# subdirectories that are not targets of their own.
function(diecast_add_directory name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp */*.cpp)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH directory)
    if(source MATCHES "/main\\.cpp$" OR (EXISTS ${directory}/CMakeLists.txt AND NOT directory STREQUAL CMAKE_CURRENT_SOURCE_DIR))
      list(REMOVE_ITEM sources ${source})
    endif()
  endforeach()
  add_library(diecast_${name} STATIC ${sources})
  diecast_export_directory(diecast_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(diecast_${name} PUBLIC ${ARGN})
endfunction()

# Runs one of MLIR's generators on a file of the current directory, before diecast_<name> is compiled.
add_custom_target(diecast_tables)
function(diecast_tablegen name source output)
  set(LLVM_TARGET_DEFINITIONS ${source})
  mlir_tablegen(${output} ${ARGN} -I${PROJECT_SOURCE_DIR})
  add_custom_target(diecast_${output} DEPENDS ${output})
  add_dependencies(diecast_${name} diecast_${output})
  add_dependencies(diecast_tables diecast_${output})
  target_include_directories(diecast_${name} SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

# The same for both <stem>.h.inc and <stem>.cpp.inc.
function(diecast_tablegen_pair name source stem generator)
  diecast_tablegen(${name} ${source} ${stem}.h.inc -gen-${generator}-decls ${ARGN})
  diecast_tablegen(${name} ${source} ${stem}.cpp.inc -gen-${generator}-defs ${ARGN})
endfunction()

add_library(diecast_runtime INTERFACE)
diecast_export_directory(diecast_runtime INTERFACE ${PROJECT_SOURCE_DIR}/runtime)

# Each may use only those before it.
foreach(directory support io config checkpoint architectures importers dialect/nn dialect/plan reference frontend
                  transforms conversion weights emit backends host analysis pipelines tools)
  add_subdirectory(${directory})
endforeach()

# Parsing headers dominates compile time, so the libraries that use the dialects share a precompiled header. It serves
# one optimization level only.
file(GENERATE OUTPUT headers.cpp CONTENT "")
function(diecast_share_headers target)
  add_library(${target} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/headers.cpp)
  target_link_libraries(${target} PRIVATE diecast_plan nlohmann_json::nlohmann_json)
  target_precompile_headers(${target} PRIVATE
    <compiler/dialect/plan/plan.h> <filesystem> <fmt/format.h> <llvm/ADT/TypeSwitch.h> <mlir/IR/PatternMatch.h>
    <mlir/Pass/Pass.h> <nlohmann/json.hpp>)
  foreach(name IN LISTS ARGN)
    target_precompile_headers(diecast_${name} REUSE_FROM ${target})
  endforeach()
endfunction()
diecast_share_headers(diecast_headers reference weights cpu cuda host pipelines)

# These libraries have no loops over tensor elements, and -Og shortens their build.
set(cold_dialect_users frontend transforms conversion emit backend backends analysis commands)
diecast_share_headers(diecast_cold_headers ${cold_dialect_users})
foreach(name config architectures importers nn plan cold_headers ${cold_dialect_users})
  target_compile_options(diecast_${name} PRIVATE -Og)
endforeach()
