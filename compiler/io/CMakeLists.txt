find_package(GIF REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(TIFF REQUIRED)
find_package(ZLIB REQUIRED)
# Debian's CMake package for libzip fails unless the zip tools are installed too, and the others have none.
foreach(name zip stb webp webpdemux)
  find_library(${name}_LIBRARY ${name} REQUIRED)
  list(APPEND non_cmake_libraries ${${name}_LIBRARY})
endforeach()

diecast_add_directory(io diecast_support)
target_link_libraries(diecast_io
  PRIVATE LLVMSupport nlohmann_json::nlohmann_json GIF::GIF JPEG::JPEG PNG::PNG TIFF::TIFF ZLIB::ZLIB ${non_cmake_libraries})
