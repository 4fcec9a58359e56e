// An alignment file as the inputs of a model.
#pragma once

#include "compiler/host/batch.h"
#include "compiler/io/sequences/alignment.h"

namespace diecast {

// Whether the model's inputs are the indices `msa` and, if there is a second, `idx`.
bool takes_alignments(const Compilation& compilation);

// Reads at most 10,000 rows, as RoseTTAFold does, or the model's bound if that is higher. Notes on stderr if
// rows are dropped. Rejects a model that does not take alignments.
Alignment load_alignment(const Compilation& compilation, const std::filesystem::path& path,
                         std::span<const int64_t> chains);

// Rejects an alignment that does not fit, as read_batch() does.
Batch make_alignment_batch(const Compilation& compilation, const Alignment& alignment);

}  // namespace diecast
