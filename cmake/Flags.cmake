# The flags that generated code is compiled with: by its own CMakeLists.txt, by diecast_add_model, and by
# `diecast run`.

# Unoptimized kernels are a hundred times slower. Without FP contraction, all tiles round identically.
set(DIECAST_CPU_FLAGS -O2 -ffp-contract=off)

# Warning 1675 is about a pragma for the host's compiler.
set(DIECAST_CUDA_FLAGS -std=c++20 -O2 --extended-lambda --expt-relaxed-constexpr --diag-suppress=1675)
