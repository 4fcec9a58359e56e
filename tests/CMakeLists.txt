find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(files)
add_subdirectory(cuda)
add_subdirectory(random)
add_subdirectory(kernels)
add_subdirectory(compiler)
add_subdirectory(lit)
