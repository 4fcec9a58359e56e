# The kernel tests, and the parts of the compiler that they use, which need no MLIR.
set(kernel_tests attention_test.cpp linear_test.cpp feature_map_test.cpp executor_test.cpp tensor_test.cpp token_test.cpp)
list(TRANSFORM kernel_tests PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
set(kernel_references support/array.cpp reference/math.cpp reference/feature_maps.cpp backends/cpu/matrix.cpp)
list(TRANSFORM kernel_references PREPEND ${CMAKE_CURRENT_LIST_DIR}/../../compiler/)
