#include "compiler/host/executable.h"
#include "compiler/importers/class_attention.h"
#include "compiler/io/files.h"
#include "compiler/io/tensors/results.h"
#include "compiler/pipelines/alignments.h"
#include "compiler/pipelines/attention_map.h"
#include "compiler/pipelines/images.h"
#include "compiler/pipelines/job.h"
#include "compiler/pipelines/source_files.h"
#include "compiler/pipelines/summary.h"
#include "compiler/tools/diecast/commands.h"

namespace diecast {

namespace fs = std::filesystem;

namespace {

// Validates output paths up front, so that a typo does not waste a run.
void check_outputs(const Options& options, const Description& description,
                   std::span<const std::string> images) {
  const SourceFiles sources(options, description.checkpoint.path, images);
  sources.reject_as_output(options.output);
  sources.reject_as_output(options.attention_map);
  if (!options.output.empty())
    check_results_path(options.output, description.stack.value["outputs"].get<std::vector<std::string>>(),
                       images);
  if (options.attention_map.empty()) return;
  if (images.size() != 1) reject("--attention-map expects one image as --input; got {}", images.size());
  if (lower_extension(options.attention_map) != ".png" && !is_device_or_pipe(options.attention_map))
    reject("{}: an attention map is a PNG: end the name in .png", options.attention_map.string());
  check_writable(options.attention_map);
}

// On a tensor file, or on one image. Unless `keeps_map`, the last output is there only to be drawn.
void run_once(const Options& options, const Compilation& compilation, std::span<const std::string> image,
              bool keeps_map) {
  if (options.json) require_samples(compilation, "--json");
  const WeightSource weights = get_weights(options, compilation);
  // The input is checked before the wait for the build.
  const Batch batch = image.empty() ? get_batch(options, compilation) : make_image_batch(compilation, image);
  std::vector<HostTensor> outputs = Executable(compilation, weights, options.threads).run(batch);
  if (!image.empty() && has_samples(compilation)) outputs = get_sample(outputs, 0);
  std::vector<FloatTensor> named = get_checked_results(compilation, outputs, options.inputs[0]);
  if (!options.attention_map.empty())
    draw_attention(options.attention_map, compilation, outputs.back(), image[0]);
  if (!keeps_map) {
    outputs.pop_back();
    named.pop_back();
  }
  if (!options.output.empty()) return write_results(options.output, named, image);
  if (!options.json) return print_summary(compilation, outputs);
  for (int64_t sample = 0; sample < (image.empty() ? outputs[0].dims[0] : 1); ++sample)
    print_json_line(compilation, get_sample(outputs, sample), image.empty() ? "" : image[0]);
}

}  // namespace

int run_command(const Options& options) {
  const Target& target = get_target(options);
  Description description = get_description(options);
  if (has_alignment_inputs(options, description))
    return run_alignments(options, Compilation(std::move(description), target));
  if (!options.chains.empty()) throw UsageError("--chains needs alignments as --input");
  const bool draws = !options.attention_map.empty();
  std::vector<std::string> images = get_images(options);
  check_outputs(options, description, images);
  const bool keeps_map = !draws || has_last_attention_output(description);
  if (draws) description = add_last_attention(std::move(description));
  const Compilation compilation(std::move(description), target);
  if (images.size() > 1) return run_images(options, compilation, std::move(images));
  run_once(options, compilation, images, keeps_map);
  return 0;
}

}  // namespace diecast
