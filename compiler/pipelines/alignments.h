// `diecast run` on alignments: one, or a screen of many.
#pragma once

#include "compiler/host/compilation.h"
#include "compiler/pipelines/options.h"

namespace diecast {

// Whether --input names an alignment or, for a model that does not take images, a directory with one.
bool has_alignment_inputs(const Options& options, const Description& description);

int run_alignments(const Options& options, const Compilation& compilation);

}  // namespace diecast
