// The two toolchains for the same source: nvcc for a GPU, and the host compiler for the simulator.
#pragma once

#include "compiler/backends/common/toolchain.h"

namespace diecast {

Project get_gpu_project();
// Throws an InputError if the host has no GPU.
Build get_gpu_build(const Sources& sources);

Project get_simulator_project();
Build get_simulator_build(const Sources& sources);

}  // namespace diecast
