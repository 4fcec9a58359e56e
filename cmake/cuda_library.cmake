find_package(CUDAToolkit REQUIRED)
set(flags ${DIECAST_CUDA_FLAGS})
target_compile_options(${name} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")
target_link_libraries(${name} PUBLIC CUDA::cudart_static CUDA::cublasLt)
