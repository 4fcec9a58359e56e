// Timing, which `bench` and `explain --html` share.
#pragma once

#include "compiler/pipelines/job.h"

namespace diecast {

// What `bench --json --profile` prints.
Json measure(const Options& options, const Compilation& compilation);

}  // namespace diecast
