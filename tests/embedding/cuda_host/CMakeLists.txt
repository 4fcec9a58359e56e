# A user's project that compiles a model for CUDA.
cmake_minimum_required(VERSION 4.4)
project(CudaHost LANGUAGES CXX CUDA)

find_package(Diecast REQUIRED)
diecast_add_model(model MODEL ../host/vit.json SEED 1 TARGET cuda PRECISION f16)

add_executable(caller ../../cuda/nvcc/caller.cpp)
target_link_libraries(caller PRIVATE model)
