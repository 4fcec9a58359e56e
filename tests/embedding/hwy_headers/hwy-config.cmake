# Highway for a cross build: code for one instruction set needs only the host's headers.
if(TARGET hwy::hwy)
  return()
endif()
add_library(hwy::hwy INTERFACE IMPORTED)
target_compile_options(hwy::hwy INTERFACE -idirafter /usr/include -DHWY_COMPILE_ONLY_STATIC)
