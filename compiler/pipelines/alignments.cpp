#include "compiler/pipelines/alignments.h"

#include "compiler/host/executable.h"
#include "compiler/io/files.h"
#include "compiler/io/tensors/results.h"
#include "compiler/pipelines/alignment_input.h"
#include "compiler/pipelines/contacts.h"
#include "compiler/pipelines/job.h"
#include "compiler/pipelines/screen.h"
#include "compiler/pipelines/source_files.h"
#include "compiler/pipelines/summary.h"

namespace diecast {

namespace fs = std::filesystem;

namespace {

void run_one(const Options& options, const Compilation& compilation) {
  if (options.json) require_samples(compilation, "--json");
  const bool draws = lower_extension(options.output) == ".png";
  SourceFiles(options, compilation.description.checkpoint.path, {}).reject_as_output(options.output);
  if (draws) {
    require_contacts(compilation, "a .png");
    check_writable(options.output);
  } else if (!options.output.empty()) {
    check_results_path(options.output,
                       compilation.description.stack.value["outputs"].get<std::vector<std::string>>(), {});
  }
  const WeightSource weights = get_weights(options, compilation);
  const Alignment alignment = load_alignment(compilation, options.inputs[0], options.chains);
  const Batch batch = make_alignment_batch(compilation, alignment);
  const std::vector<HostTensor> outputs = Executable(compilation, weights, options.threads).run(batch);
  const std::vector<FloatTensor> results = get_checked_results(compilation, outputs, alignment.path);
  const std::optional<std::size_t> contacts = find_contact_output(compilation);
  if (draws && contacts) return draw_contacts(options.output, outputs[*contacts], alignment.chains);
  if (!options.output.empty()) return write_results(options.output, results);
  if (options.json) return print_json_line(compilation, outputs, alignment.path);
  print_summary(compilation, outputs);
  if (!contacts || alignment.chains.size() != 2) return;
  const Contact strongest =
      find_strongest_contact(slice_between_chains(outputs[*contacts], alignment.chains[0]));
  fmt::print("{}", get_ranking({{get_alignment_name(alignment.path), strongest}}));
}

}  // namespace

bool has_alignment_inputs(const Options& options, const Description& description) {
  const bool takes_images = description.stack.value["inputs"][0]["type"] == "image";
  return std::ranges::any_of(options.inputs, [&](const fs::path& input) {
    if (is_existing_directory(input)) return !takes_images && contains_alignment(input);
    return !get_alignment_name(input).empty();
  });
}

int run_alignments(const Options& options, const Compilation& compilation) {
  if (!options.attention_map.empty()) reject("--attention-map expects one image as --input; got alignments");
  if (options.inputs.size() > 1 || is_existing_directory(options.inputs[0]))
    return run_screen(options, compilation);
  run_one(options, compilation);
  return 0;
}

}  // namespace diecast
