# Directories of generated/ in one program. Each has a link to the same runtime files, and needs its own copy.
cmake_minimum_required(VERSION 4.4)
project(TwoModels LANGUAGES CXX)

find_package(Diecast REQUIRED)
add_compile_options(-Wall -Wextra -Wpedantic -Werror)
cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../../..)

add_library(cuda_headers OBJECT cuda_headers.cpp)
target_compile_features(cuda_headers PRIVATE cxx_std_20)
target_include_directories(cuda_headers PRIVATE ${root}/generated ${root}/runtime/cuda/sim)

add_executable(two_models two_models.cpp)
foreach(model template_embedding template_embedding_bounded)
  add_subdirectory(${root}/generated/${model} ${model})
  target_link_libraries(two_models PRIVATE diecast::${model})
  add_custom_target(pack_${model} ALL
                    Diecast::diecast pack ${root}/models/${model}.json --seed 1 -o ${model}.safetensors)
endforeach()
