# Small random models, saved by the libraries themselves and compared with them.
foreach(name checkpoints adapters directories families hub replace replace_state timm_names)
  add_test(NAME libraries.${name}
           COMMAND ${PROJECT_SOURCE_DIR}/build/venv/bin/python ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py)
  set_tests_properties(libraries.${name} PROPERTIES LABELS examples
    ENVIRONMENT "DIECAST=$<TARGET_FILE:diecast>;PYTHONPATH=${PROJECT_SOURCE_DIR}/python")
endforeach()
# These test the reading of many tiny models, which take far longer to optimize than to run.
set_tests_properties(libraries.checkpoints libraries.adapters libraries.directories libraries.families
                     libraries.hub libraries.replace libraries.replace_state
                     PROPERTIES ENVIRONMENT_MODIFICATION CXXFLAGS=set:-O0)
set_tests_properties(libraries.timm_names PROPERTIES LABELS full)
add_test(NAME libraries.timm_sources
         COMMAND ${PROJECT_SOURCE_DIR}/build/venv/bin/python ${CMAKE_CURRENT_SOURCE_DIR}/timm_names_test.py Sources)
set_tests_properties(libraries.timm_sources PROPERTIES LABELS examples ENVIRONMENT DIECAST=$<TARGET_FILE:diecast>)
