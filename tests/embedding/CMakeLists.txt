set(prefix ${CMAKE_CURRENT_BINARY_DIR}/prefix)
add_test(NAME embedding.install COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${prefix})
set_tests_properties(embedding.install PROPERTIES FIXTURES_SETUP installed)

foreach(case gcc two_models clang thread_sanitizer aarch64 cuda examples)
  add_test(NAME embedding.${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${case})
  set_tests_properties(embedding.${case} PROPERTIES
    ENVIRONMENT "CMAKE_PREFIX_PATH=${prefix};CMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER}")
endforeach()
set_tests_properties(embedding.gcc PROPERTIES FIXTURES_REQUIRED installed FIXTURES_SETUP gcc_results)
set_tests_properties(embedding.two_models PROPERTIES FIXTURES_REQUIRED installed)
set_tests_properties(embedding.aarch64 embedding.clang embedding.thread_sanitizer
                     PROPERTIES FIXTURES_REQUIRED gcc_results LABELS full)
set_tests_properties(embedding.cuda PROPERTIES FIXTURES_REQUIRED installed LABELS full)
set_tests_properties(embedding.examples PROPERTIES FIXTURES_REQUIRED installed LABELS examples)

set(venv ${PROJECT_SOURCE_DIR}/build/venv)  # scripts/test --examples makes it
add_test(NAME embedding.python COMMAND /usr/bin/python3 ${CMAKE_CURRENT_SOURCE_DIR}/python_test.py)
add_test(NAME embedding.torch COMMAND ${venv}/bin/python ${CMAKE_CURRENT_SOURCE_DIR}/torch_test.py DropIns)
add_test(NAME embedding.ray COMMAND ${venv}/bin/python ${CMAKE_CURRENT_SOURCE_DIR}/torch_test.py Ray)
set_tests_properties(embedding.torch PROPERTIES LABELS examples)
set_tests_properties(embedding.ray PROPERTIES LABELS full)
set_tests_properties(embedding.python embedding.torch embedding.ray PROPERTIES
  ENVIRONMENT "DIECAST=$<TARGET_FILE:diecast>;XDG_CACHE_HOME=${CMAKE_CURRENT_BINARY_DIR}/cache"
  ENVIRONMENT_MODIFICATION "PYTHONPATH=path_list_prepend:${PROJECT_SOURCE_DIR}/python:${PROJECT_SOURCE_DIR}/bench")
set_property(TEST embedding.torch APPEND PROPERTY ENVIRONMENT_MODIFICATION CXXFLAGS=set:-O0)

add_test(NAME packages.bare COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-bare)
set_tests_properties(packages.bare PROPERTIES LABELS full RUN_SERIAL ON TIMEOUT 3600)
foreach(form deb fetched wheel git_url)
  add_test(NAME packages.${form} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-package ${form})
  set_tests_properties(packages.${form} PROPERTIES LABELS full RUN_SERIAL ON TIMEOUT 3600)
endforeach()
