cmake_minimum_required(VERSION 4.4)
# LLVM's package files run checks in C.
project(Diecast VERSION 0.1.0 LANGUAGES C CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "Diecast needs GCC 16, and found ${CMAKE_CXX_COMPILER_VERSION}; name a newer one in CXX")
endif()

option(DIECAST_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  set(CMAKE_CXX_FLAGS_RELEASE -O2 CACHE STRING "" FORCE)
endif()
if(PROJECT_IS_TOP_LEVEL)
  add_compile_options(-Wall -Wextra -Werror)
else()
  # To a project that fetches it, Diecast is a tool: packing should be quick in a debug build too.
  add_compile_options(-O2)
endif()

find_package(MLIR 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)
# Debian's static MLIR asks for the whole shared LLVM, of which Diecast needs two small parts.
foreach(library IN LISTS MLIR_EXPORTED_TARGETS)
  get_property(needs TARGET ${library} PROPERTY INTERFACE_LINK_LIBRARIES)
  list(TRANSFORM needs REPLACE "^LLVM$" LLVMTargetParser)
  set_property(TARGET ${library} PROPERTY INTERFACE_LINK_LIBRARIES ${needs})
endforeach()
include_directories(SYSTEM ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})

find_package(CLI11 REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(hwy REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

# A target's files instantiate the same templates, so they are one translation unit. Names in their anonymous
# namespaces must therefore differ.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

include(cmake/Flags.cmake)
add_subdirectory(compiler)
include(cmake/Package.cmake)

if(DIECAST_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
