find_package(hwy REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
target_compile_options(${name} PRIVATE ${DIECAST_CPU_FLAGS})
target_link_libraries(${name} PUBLIC OpenMP::OpenMP_CXX PRIVATE hwy::hwy)
