add_executable(io_test alignment_test.cpp file_names_test.cpp image_test.cpp tensors_test.cpp)
target_link_libraries(io_test PRIVATE diecast_io GTest::gmock_main)
target_compile_definitions(io_test PRIVATE SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/samples")
gtest_discover_tests(io_test)
