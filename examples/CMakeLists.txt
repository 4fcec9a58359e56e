# cmake -S examples -B build/examples -DMODEL=/path/to/vit-base-patch16-224
cmake_minimum_required(VERSION 4.4)
project(DiecastExamples LANGUAGES C CXX)

find_package(Diecast REQUIRED)

set(MODEL "" CACHE PATH "A ViT's model directory, or a description that has preprocessing")
set(SEED "" CACHE STRING "Random weights, for a description")
if(NOT SEED STREQUAL "")
  set(weights SEED ${SEED})
endif()
diecast_add_model(classifier MODEL "${MODEL}" ${weights} SET batch=1)

find_library(STB_LIBRARY stb REQUIRED)  # libstb-dev, to decode images
add_executable(classify classify.cpp)
target_link_libraries(classify PRIVATE classifier ${STB_LIBRARY})

add_executable(from_c from_c.c)
target_link_libraries(from_c PRIVATE classifier)
