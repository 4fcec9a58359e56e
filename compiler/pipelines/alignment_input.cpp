#include "compiler/pipelines/alignment_input.h"

#include "compiler/support/printable.h"

namespace diecast {

namespace fs = std::filesystem;

bool takes_alignments(const Compilation& compilation) {
  const auto is_index = [](const nn::TensorSpec& spec, const char* name, int rank) {
    return spec.name == name && spec.shape.rank() == rank && spec.shape.getElement().isInteger();
  };
  const std::vector<nn::TensorSpec>& specs = compilation.interface.inputs;
  return is_index(specs[0], "msa", 3) &&
         (specs.size() == 1 || (specs.size() == 2 && is_index(specs[1], "idx", 2)));
}

Alignment load_alignment(const Compilation& compilation, const fs::path& path,
                         std::span<const int64_t> chains) {
  if (!takes_alignments(compilation)) {
    reject(
        "{}: {} does not take an alignment; use rosettafold_2track, or a stack with the indices msa and idx",
        path.string(), compilation.description.given.file);
  }
  constexpr int64_t kDefaultMaxSequences = 10'000;
  const nn::TensorType msa = compilation.interface.inputs[0].shape;
  Alignment alignment = read_alignment(
      path, chains,
      {.max_sequences = std::max(kDefaultMaxSequences, msa.size(1)), .max_residues = msa.size(2)});
  if (alignment.dropped_sequences > 0) {
    fmt::print(stderr, "diecast: {}: using the first {} of {} sequences, as RoseTTAFold does\n",
               to_printable(path), alignment.sequences, alignment.sequences + alignment.dropped_sequences);
  }
  return alignment;
}

Batch make_alignment_batch(const Compilation& compilation, const Alignment& alignment) {
  std::vector<HostTensor> inputs = {
      {.dims = {1, alignment.sequences, alignment.residues}},
      {.dims = {1, alignment.residues}, .integers = alignment.get_residue_numbers()}};
  inputs.resize(compilation.interface.inputs.size());
  const DynamicDims dynamic_dims = resolve_dynamic_dims(compilation, inputs, alignment.path);
  inputs[0].integers.assign_range(alignment.letters);
  return {std::move(inputs), dynamic_dims};
}

}  // namespace diecast
