# Only tests/fuzz/run builds these.
foreach(reader pickle safetensors npy)
  add_executable(fuzz_${reader} EXCLUDE_FROM_ALL reader_fuzzer.cpp)
  target_compile_definitions(fuzz_${reader} PRIVATE FUZZ_TARGET=fuzz_${reader})
  target_link_libraries(fuzz_${reader} PRIVATE diecast_io -fsanitize=fuzzer)
endforeach()

add_executable(fuzz_description EXCLUDE_FROM_ALL description_fuzzer.cpp)
target_link_libraries(fuzz_description PRIVATE diecast_random_testing -fsanitize=fuzzer)
