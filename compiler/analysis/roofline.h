// Estimates a model's time on an H100 from the simulator's counts, for `bench --profile`.
#pragma once

#include "compiler/analysis/launch_counts.h"
#include "compiler/host/compilation.h"

namespace diecast {

// `launches` are those of one run, in order. Returns "launches", "estimated_ms" and "steps".
Json estimate_run(const Compilation& compilation, const DynamicDims& dynamic_dims,
                  llvm::ArrayRef<cuda_sim::LaunchCounts> launches);

}  // namespace diecast
