# The kernel tests, cross-compiled for NEON. They need no library of that architecture: Eigen and Highway are
# the host's headers, and GoogleTest is built from Debian's copy of its source.
cmake_minimum_required(VERSION 4.4)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
project(KernelsOnAArch64 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(hwy REQUIRED PATHS ${PROJECT_SOURCE_DIR}/../../embedding/hwy_headers NO_DEFAULT_PATH)
include(../sources.cmake)

set(gtest_source /usr/src/googletest/googletest)
add_library(gtest STATIC ${gtest_source}/src/gtest-all.cc ${gtest_source}/src/gtest_main.cc)
target_include_directories(gtest SYSTEM PUBLIC ${gtest_source}/include PRIVATE ${gtest_source})

add_executable(kernels_test ${kernel_tests} ${kernel_references} one_target.cpp)
target_include_directories(kernels_test PRIVATE ${PROJECT_SOURCE_DIR}/../../..)
target_include_directories(kernels_test SYSTEM PRIVATE /usr/include/eigen3)
target_compile_options(kernels_test PRIVATE -O2 -ffp-contract=off -Wall -Wextra -Werror)
target_link_libraries(kernels_test PRIVATE gtest hwy::hwy OpenMP::OpenMP_CXX)
