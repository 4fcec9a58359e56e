#include "compiler/pipelines/job.h"

#include <llvm/ADT/StringExtras.h>

#include "compiler/io/files.h"
#include "compiler/io/images/image.h"
#include "compiler/io/images/listing.h"
#include "compiler/io/tensors/distributed_checkpoint.h"
#include "compiler/pipelines/alignment_input.h"
#include "compiler/support/parallel.h"
#include "compiler/support/printable.h"
#include "compiler/weights/checkpoint.h"
#include "compiler/weights/seeded.h"

namespace diecast {

namespace fs = std::filesystem;

const Target& get_target(const Options& options) {
  if (const Target* target = find_target(options.target, options.precision)) return *target;
  std::map<std::string, std::vector<std::string>> precisions;
  for (const auto& target : get_targets()) precisions[target->name].push_back(target->precision);
  if (!precisions.contains(options.target)) {
    throw UsageError(fmt::format("--target must be one of {}; got {:?}",
                                 llvm::join(llvm::make_first_range(precisions), ", "), options.target));
  }
  throw UsageError(fmt::format("for {}, --precision must be one of {}; got {:?}", options.target,
                               fmt::join(precisions[options.target], ", "), options.precision));
}

Description get_description(const Options& options) {
  return load_description(options.model, options.settings, options.weights, options.weights_prefix);
}

Compilation get_compilation(const Options& options) {
  const Target& target = get_target(options);
  return {get_description(options), target, options.checked};
}

bool has_weights(const Options& options, const Compilation& compilation) {
  return options.seed || !compilation.description.checkpoint.tensors.empty();
}

WeightSource get_weights(const Options& options, const Compilation& compilation) {
  if (!has_weights(options, compilation)) {
    reject_distributed_checkpoint(options.model);
    reject("{}: there are no weights; give a checkpoint with --weights PATH, or random ones with --seed N",
           options.model.string());
  }
  if (options.seed) return make_seeded_weights(*options.seed);
  return load_checkpoint_weights(*compilation.model, compilation.description);
}

std::vector<std::string> get_images(const Options& options) {
  std::vector<std::string> images;
  for (const fs::path& input : options.inputs) {
    if (!is_existing_directory(input)) {
      if (options.inputs.size() > 1 || is_image(input)) images.push_back(input);
      continue;
    }
    Listing listing = list_images(input);
    if (listing.images.empty())
      reject("{}: this directory has no images; give images, or a tensor file", input.string());
    if (!listing.others.empty()) {
      fmt::print(stderr, "diecast: {}: {} images; left out {} that are hidden or are not images: {}\n",
                 to_printable(input), listing.images.size(), listing.others.size(),
                 format_truncated_list(listing.others));
    }
    images.append_range(listing.images | std::views::as_rvalue);
  }
  return images;
}

void require_preprocessing(const Compilation& compilation, const std::string& image) {
  if (!compilation.preprocessing && !compilation.description.preprocessing_error.empty()) {
    reject("{}; prepare the images with the model's library and pass a tensor file, or set \"preprocessing\"",
           compilation.description.preprocessing_error);
  }
  if (!compilation.preprocessing) {
    reject(
        "{}: {} does not say how to resize and normalize an image; give it \"preprocessing\" with a mean "
        "and a "
        "deviation for its one or three channels, or pass a tensor file",
        image, compilation.description.given.file);
  }
}

void preprocess_image_file(const Compilation& compilation, const std::string& path, std::span<float> image) {
  require_preprocessing(compilation, path);
  const Status status = preprocess(*compilation.preprocessing, read_image(path).pixels(), image);
  if (!status.ok()) reject("{}: {}", path, status.message);
}

Batch make_blank_batch(const Compilation& compilation, std::size_t count) {
  const nn::TensorType shape = compilation.interface.inputs[0].shape;
  Batch batch;
  batch.dynamic_dims[shape.getAxes()[0].getName().str()] = static_cast<int64_t>(count);
  const Dims dims = batch.dynamic_dims.resolve(shape);
  batch.inputs.emplace_back(dims, std::vector<float>(count_elements(dims)));
  return batch;
}

Batch make_image_batch(const Compilation& compilation, std::span<const std::string> images) {
  require_preprocessing(compilation, images[0]);
  const int64_t capacity = compilation.interface.inputs[0].shape.size(0);
  if (std::ssize(images) > capacity)
    reject("there are {0} images, and the model's batch is {1}; add --set batch={0}", images.size(),
           capacity);
  Batch batch = make_blank_batch(compilation, images.size());
  const std::span<float> floats = batch.inputs[0].floats;
  const std::size_t each = floats.size() / batch.inputs[0].dims[0];
  for_each_in_parallel(images.size(), [&](std::size_t i) {
    preprocess_image_file(compilation, images[i], floats.subspan(i * each, each));
  });
  return batch;
}

Batch get_batch(const Options& options, const Compilation& compilation) {
  if (options.inputs.empty()) return make_seeded_batch(compilation, {}, options.seed.value_or(0));
  if (options.inputs.size() == 1 && !get_alignment_name(options.inputs[0]).empty())
    return make_alignment_batch(compilation, load_alignment(compilation, options.inputs[0], options.chains));
  if (!options.chains.empty()) throw UsageError("--chains needs one alignment as --input");
  const std::vector<std::string> images = get_images(options);
  if (!images.empty()) return make_image_batch(compilation, images);
  constexpr const char* kAlignmentHint =
      ". If it is an alignment, convert it to A3M, A2M or aligned FASTA, named .a3m, .a2m or .fasta";
  return read_batch(compilation, options.inputs[0], takes_alignments(compilation) ? kAlignmentHint : "");
}

bool has_samples(const Compilation& compilation) {
  const nn::AxisAttr batch = compilation.interface.inputs[0].shape.getAxes()[0];
  return std::ranges::all_of(compilation.interface.outputs, [&](const nn::TensorSpec& spec) {
    return spec.shape.rank() > 1 && nn::have_same_extents(spec.shape.getAxes()[0], batch);
  });
}

void require_samples(const Compilation& compilation, std::string_view feature_name) {
  if (!has_samples(compilation))
    reject("{}: for {}, each output must start with the batch; leave out those that do not",
           compilation.description.given.file, feature_name);
}

std::vector<HostTensor> get_sample(std::span<const HostTensor> outputs, std::size_t index) {
  std::vector<HostTensor> sample;
  for (const HostTensor& output : outputs) sample.push_back(output.sample(static_cast<int64_t>(index)));
  return sample;
}

std::vector<FloatTensor> get_checked_results(const Compilation& compilation,
                                             std::span<const HostTensor> outputs, const fs::path& input) {
  std::vector<FloatTensor> named;
  for (const auto& [spec, output] : llvm::zip(compilation.interface.outputs, outputs)) {
    if (!llvm::all_of(output.floats, [](float value) { return std::isfinite(value); })) {
      reject("{}: {} overflowed {} on this input; check that the input is scaled as in training",
             input.string(), spec.name, compilation.target.precision);
    }
    named.emplace_back(spec.name, output.dims, output.floats);
  }
  return named;
}

}  // namespace diecast
