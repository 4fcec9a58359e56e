// `diecast run` on many alignments of protein pairs.
#pragma once

#include "compiler/host/compilation.h"
#include "compiler/pipelines/options.h"

namespace diecast {

// Whether a screen of `directory` would have an alignment to run.
bool contains_alignment(const std::filesystem::path& directory);

// Returns the exit status.
int run_screen(const Options& options, const Compilation& compilation);

}  // namespace diecast
