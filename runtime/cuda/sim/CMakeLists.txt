# The simulator. Linking it puts its replacements for the toolkit's headers on the include path.
find_package(Boost REQUIRED COMPONENTS context)
include(CheckCXXCompilerFlag)

add_library(cuda_sim STATIC cublasLt.cpp cuda_runtime.cpp instructions.cpp threads.cpp)
set_target_properties(cuda_sim PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
target_compile_features(cuda_sim PUBLIC cxx_std_20)
target_include_directories(cuda_sim PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(cuda_sim PRIVATE Boost::context)
target_compile_options(cuda_sim PRIVATE -O3)

# Without hardware f16 conversions, the simulator is several times slower.
check_cxx_compiler_flag(-march=native CUDA_SIM_NATIVE)
if(CUDA_SIM_NATIVE)
  target_compile_options(cuda_sim PUBLIC -march=native)
endif()
