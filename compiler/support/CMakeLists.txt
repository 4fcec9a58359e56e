file(GLOB_RECURSE embedded CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
     ${PROJECT_SOURCE_DIR}/runtime/*.h ${PROJECT_SOURCE_DIR}/runtime/cuda/sim/*
     ${PROJECT_SOURCE_DIR}/cmake/*_library.cmake ${PROJECT_SOURCE_DIR}/models/schema.json
     ${PROJECT_SOURCE_DIR}/compiler/importers/imagenet_labels.txt
     ${PROJECT_SOURCE_DIR}/compiler/importers/families/*.json)
list(TRANSFORM embedded PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE embedded_paths)
add_custom_command(
  OUTPUT embedded.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DFILES=${embedded}" -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS embed.cmake ${embedded_paths}
  VERBATIM)

diecast_add_directory(support diecast_runtime fmt::fmt OpenMP::OpenMP_CXX)
target_sources(diecast_support PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
# It is generated, so the linter leaves it out.
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
