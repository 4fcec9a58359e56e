add_executable(compiler_test batch_test.cpp checkpoint_test.cpp conversion_test.cpp passes_test.cpp projection_test.cpp schema_test.cpp)
target_link_libraries(compiler_test PRIVATE diecast_analysis diecast_random_testing GTest::gmock_main)
target_compile_definitions(compiler_test PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_precompile_headers(compiler_test REUSE_FROM diecast_cold_headers)
gtest_discover_tests(compiler_test TEST_FILTER -*DISABLED*)

add_test(NAME huge_tensors COMMAND compiler_test --gtest_also_run_disabled_tests --gtest_filter=*Past2To31*)
set_tests_properties(huge_tensors PROPERTIES LABELS full RUN_SERIAL ON)
