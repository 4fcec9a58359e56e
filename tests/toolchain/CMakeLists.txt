# A reproducer for each bug in runtime/cpu/workarounds.h.
foreach(bug dropped_store hoisted_loads scalar_mask copied_accumulators spilled_accumulators truncated_bytes)
  add_test(NAME toolchain.${bug} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${bug})
  set_tests_properties(toolchain.${bug} PROPERTIES ENVIRONMENT CXX=${CMAKE_CXX_COMPILER} SKIP_RETURN_CODE 77)
endforeach()
