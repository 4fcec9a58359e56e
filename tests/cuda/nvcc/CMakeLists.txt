# Generates MODEL for CUDA in PRECISION, and builds it into a program as a user would.
# A register spill fails the build. So does, if IS_REFERENCE_MODEL, what check_occupancy.py finds.
cmake_minimum_required(VERSION 4.4)
project(nvcc_test LANGUAGES CXX)

execute_process(
  COMMAND ${DIECAST} compile ${MODEL} --set "name=\"model\"" --target cuda --precision ${PRECISION} -o model
  WORKING_DIRECTORY ${PROJECT_BINARY_DIR} COMMAND_ERROR_IS_FATAL ANY)
set(CMAKE_CUDA_FLAGS_INIT "-Werror=all-warnings -Xptxas=--warn-on-spills -Xcompiler=-Wall,-Wextra,-Werror")
add_subdirectory(${PROJECT_BINARY_DIR}/model model_build)

if(IS_REFERENCE_MODEL)
  target_compile_options(model PRIVATE --keep --keep-dir=${PROJECT_BINARY_DIR})
  add_custom_target(occupancy ALL COMMAND python3 ${PROJECT_SOURCE_DIR}/check_occupancy.py ${PROJECT_BINARY_DIR})
  add_dependencies(occupancy model)
endif()

add_executable(caller caller.cpp)
target_link_libraries(caller PRIVATE diecast::model)
