add_subdirectory(common)
add_subdirectory(cpu)
add_subdirectory(cuda)

diecast_add_directory(backends diecast_backend)
diecast_tablegen(backends Passes.td BackendPasses.h.inc -gen-pass-decls)
target_link_libraries(diecast_backends PRIVATE diecast_cpu diecast_cuda)
