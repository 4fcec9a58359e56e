include(sources.cmake)

# Highway includes each test file once for each target.
set(CMAKE_UNITY_BUILD OFF)

function(add_kernel_test name)
  add_executable(${name} ${ARGN} ${kernel_tests})
  target_link_libraries(${name} PRIVATE diecast_cpu hwy::hwy GTest::gtest_main)
  target_compile_options(${name} PRIVATE -ffp-contract=off)
  add_test(NAME ${name} COMMAND ${name})
endfunction()

function(sanitize name)
  set(flags -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(${name} PRIVATE ${flags} -Og ${ARGN})
  target_link_options(${name} PRIVATE ${flags})
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()

# As users build them, on every Highway target that the machine has.
add_kernel_test(kernels_test)

# Under sanitizers each target takes minutes to compile, so the quick test has only the machine's best.
add_kernel_test(kernels_sanitized_test)
sanitize(kernels_sanitized_test -march=native -DHWY_COMPILE_ONLY_STATIC)

add_kernel_test(all_kernels_sanitized_test EXCLUDE_FROM_ALL)
sanitize(all_kernels_sanitized_test)
set_tests_properties(all_kernels_sanitized_test PROPERTIES LABELS full)

# These CPUs have VNNI, though Highway gives a build for them a target without it.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  foreach(cpu cascadelake icelake-server znver4 alderlake)
    add_test(NAME kernels_use_vnni.${cpu}
             COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -O1 -fopenmp -march=${cpu} -DHWY_COMPILE_ONLY_STATIC
                     -I${PROJECT_SOURCE_DIR} -S -o - ${CMAKE_CURRENT_SOURCE_DIR}/vnni.cpp)
    set_tests_properties(kernels_use_vnni.${cpu} PROPERTIES PASS_REGULAR_EXPRESSION "vpdpwssd.*vpdpbusd")
  endforeach()
  # Without AVX-512, the assembler's usual encoding would be an illegal instruction.
  set_tests_properties(kernels_use_vnni.alderlake PROPERTIES
                       PASS_REGULAR_EXPRESSION "{vex} vpdpwssd.*{vex} vpdpbusd")
endif()

add_executable(thread_pool_test thread_pool_test.cpp)
target_include_directories(thread_pool_test PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(thread_pool_test PRIVATE hwy::hwy OpenMP::OpenMP_CXX GTest::gtest_main)
target_compile_options(thread_pool_test PRIVATE -fsanitize=thread -g)
target_link_options(thread_pool_test PRIVATE -fsanitize=thread)
add_test(NAME thread_pool_test COMMAND thread_pool_test)

add_test(NAME kernels_aarch64_test
         COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${CMAKE_CURRENT_SOURCE_DIR}/aarch64 aarch64
                 --build-generator ${CMAKE_GENERATOR} --build-noclean
                 --build-options -DCMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER}
                 --test-command qemu-aarch64 -L /usr/aarch64-linux-gnu kernels_test)
set_tests_properties(kernels_aarch64_test PROPERTIES FIXTURES_SETUP aarch64)

# qemu's default CPU has every extension. Of those for GEMMs, the first of these has none, and the second sdot.
foreach(cpu cortex-a53 neoverse-n1)
  add_test(NAME kernels_aarch64_test.${cpu}
           COMMAND qemu-aarch64 -cpu ${cpu} -L /usr/aarch64-linux-gnu aarch64/kernels_test
                   --gtest_filter=Linear*:-*F32*)
  set_tests_properties(kernels_aarch64_test.${cpu} PROPERTIES FIXTURES_REQUIRED aarch64)
endforeach()
