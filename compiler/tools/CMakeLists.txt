set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_subdirectory(diecast)
add_subdirectory(opt)
add_subdirectory(timer)
add_dependencies(diecast diecast-timer)

# So that they run where only an older GCC is installed.
foreach(program diecast diecast-timer)
  target_link_options(${program} PRIVATE -static-libstdc++ -static-libgcc LINKER:--as-needed,--gc-sections)
endforeach()
