// `diecast run` on many images.
#pragma once

#include "compiler/host/compilation.h"
#include "compiler/pipelines/options.h"

namespace diecast {

// Returns the exit status.
int run_images(const Options& options, const Compilation& compilation, std::vector<std::string> images);

}  // namespace diecast
