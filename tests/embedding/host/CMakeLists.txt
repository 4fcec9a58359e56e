# A user's project: three models in one program, under strict flags.
cmake_minimum_required(VERSION 4.4)
project(Host LANGUAGES CXX)

find_package(Diecast REQUIRED)
find_package(Threads REQUIRED)
enable_testing()
add_compile_options(-Wall -Wextra -Wpedantic -Werror -fno-exceptions -fno-rtti)

set(SEED 1 CACHE STRING "Seed of the random weights")
diecast_add_model(vit_f32 MODEL vit.json SEED ${SEED})
diecast_add_model(vit_int16 MODEL vit.json SEED ${SEED} PRECISION int16 EMBED_WEIGHTS)
diecast_add_model(templates MODEL templates.json SEED ${SEED} SET residues=9 VERIFY)

add_executable(host host.cpp allocations.cpp)
target_link_libraries(host PRIVATE vit_f32 vit_int16 templates Threads::Threads)
