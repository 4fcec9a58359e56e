set(diecast $<TARGET_FILE:diecast>)
set(reference_models ${PROJECT_SOURCE_DIR}/models)

# A test that needs what is not here is listed as skipped, with the reason.
function(skipped_test name reason)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "Skipped: ${reason}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
endfunction()

# Under 1.5 GB, which is 1.397 GiB.
add_test(NAME cuda.template_traffic
         COMMAND ${diecast} explain ${reference_models}/template_embedding.json --set templates=25 --set residues=300
                 --target cuda --precision f16)
set_tests_properties(cuda.template_traffic PROPERTIES
                     PASS_REGULAR_EXPRESSION "has [0-9] launches .* moves 1\\.[0-3] GiB of device memory")

add_test(NAME cuda.without_a_gpu COMMAND ${diecast} verify ${CMAKE_CURRENT_SOURCE_DIR}/models/vit_odd.json --seed 1 --target cuda)
set_tests_properties(cuda.without_a_gpu PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=-1
                     PASS_REGULAR_EXPRESSION "no NVIDIA GPU.*--target cuda-sim")

find_program(DIECAST_NVCC nvcc HINTS /usr/local/cuda/bin)
foreach(model vit vit_b16 template_embedding template_embedding_bounded pair_track rosettafold_block rosettafold_2track)
  foreach(precision f16 bf16 f32)
    set(test cuda.nvcc.${model}.${precision})
    if(NOT DIECAST_NVCC)
      skipped_test(${test} "nvcc is not installed")
      continue()
    endif()
    string(REGEX MATCH "\\.(vit|vit_b16|template_embedding|template_embedding_bounded)\\.f16$" is_reference_model ${test})
    add_test(NAME ${test}
             COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${CMAKE_CURRENT_SOURCE_DIR}/nvcc ${test}
                     --build-generator ${CMAKE_GENERATOR}
                     --build-options -DDIECAST=${diecast} -DMODEL=${reference_models}/${model}.json -DPRECISION=${precision}
                                     -DCMAKE_CUDA_COMPILER=${DIECAST_NVCC} -DIS_REFERENCE_MODEL=${is_reference_model}
                     --test-command caller)
    if(NOT test MATCHES "\\.(vit|template_embedding)\\.f16")
      set_tests_properties(${test} PROPERTIES LABELS full)
    endif()
  endforeach()
endforeach()

find_package(Boost QUIET COMPONENTS context)
if(NOT Boost_FOUND)
  skipped_test(cuda.simulator "Boost.Context is not installed")
  return()
endif()
add_subdirectory(${PROJECT_SOURCE_DIR}/runtime/cuda/sim sim)
set_target_properties(cuda_sim PROPERTIES UNITY_BUILD OFF)

add_executable(cuda_tests attention_test.cpp entry_test.cpp gemm_test.cpp linear_test.cpp performer_test.cpp
                          simulator_test.cpp launcher_test.cpp)
target_include_directories(cuda_tests PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(cuda_tests PRIVATE cuda_sim GTest::gtest_main)
# These take far longer to optimize than to run.
target_compile_options(cuda_tests PRIVATE -O1)
gtest_discover_tests(cuda_tests TEST_PREFIX cuda.)

add_test(NAME cuda.python COMMAND /usr/bin/python3 ${CMAKE_CURRENT_SOURCE_DIR}/python_test.py)
set_tests_properties(cuda.python PROPERTIES ENVIRONMENT
  "DIECAST=${diecast};XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/cache;PYTHONPATH=${PROJECT_SOURCE_DIR}/python")

function(verify_in_simulator model precision)
  cmake_path(GET model STEM stem)
  set(test cuda.verify.${stem}.${precision})
  add_test(NAME ${test} COMMAND ${diecast} verify ${model} --seed 1 --target cuda-sim --precision ${precision})
  set_tests_properties(${test} PROPERTIES ENVIRONMENT XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/cache LABELS "${ARGN}")
endfunction()

file(GLOB models CONFIGURE_DEPENDS models/*.json)
foreach(model IN LISTS models)
  verify_in_simulator(${model} f16)
  verify_in_simulator(${model} f32 full)
  verify_in_simulator(${model} bf16 full)
endforeach()
set_tests_properties(cuda.verify.axial_spilling.f16 PROPERTIES LABELS full)
verify_in_simulator(${reference_models}/vit_b16.json f16 full)
verify_in_simulator(${reference_models}/template_embedding.json f16 full)
