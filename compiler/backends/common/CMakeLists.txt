diecast_add_directory(backend diecast_transforms diecast_conversion diecast_emit)
list(JOIN DIECAST_CPU_FLAGS " " flags)
target_compile_definitions(diecast_backend PUBLIC DIECAST_CPU_FLAGS="${flags}")
