// The JSON form of the simulator's counts. This file needs no MLIR, so that the timer can use it.
#pragma once

#include <nlohmann/json.hpp>

#include "runtime/cuda/sim/profile.h"

namespace cuda_sim {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LaunchCounts, blocks, threads, resident_blocks, mma_instructions,
                                   global_load_bytes, global_store_bytes, shared_bytes, blocking_loads)

}  // namespace cuda_sim
