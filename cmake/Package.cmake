# Gives diecast_add_model to a project that fetches Diecast, and the install rules and the .deb to one
# that builds it. The runtime's files are inside the compiler, so they need no installing.
include(CMakePackageConfigHelpers)
include(${CMAKE_CURRENT_LIST_DIR}/DiecastAddModel.cmake)
add_executable(Diecast::diecast ALIAS diecast)

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

set(package_directory lib/cmake/Diecast)
install(TARGETS diecast EXPORT DiecastTargets)
install(TARGETS diecast-timer)
install(EXPORT DiecastTargets NAMESPACE Diecast:: DESTINATION ${package_directory})
write_basic_package_version_file(DiecastConfigVersion.cmake COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
install(FILES ${PROJECT_BINARY_DIR}/DiecastConfigVersion.cmake DESTINATION ${package_directory})
install(DIRECTORY cmake/ DESTINATION ${package_directory} PATTERN Package.cmake EXCLUDE)
install(DIRECTORY models DESTINATION share/diecast)
# With Highway's headers installed beside it, diecast needs only a C++ compiler to build generated code.
find_path(HIGHWAY_HEADERS highway.h PATH_SUFFIXES hwy REQUIRED)
install(DIRECTORY ${HIGHWAY_HEADERS}/ DESTINATION share/diecast/include/hwy PATTERN contrib EXCLUDE PATTERN tests EXCLUDE)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Diecast developers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Compiles transformer models to fast, readable C++ and CUDA")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "g++ (>= 4:12)")  # `diecast run` builds what it generates
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "cmake, libhwy-dev, libboost-context-dev")
include(CPack)
