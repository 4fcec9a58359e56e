// The model, weights and inputs that the subcommands' common options select.
#pragma once

#include "compiler/host/batch.h"
#include "compiler/pipelines/options.h"

namespace diecast {

const Target& get_target(const Options& options);
Description get_description(const Options& options);
Compilation get_compilation(const Options& options);

bool has_weights(const Options& options, const Compilation& compilation);
// Rejects if there are none.
WeightSource get_weights(const Options& options, const Compilation& compilation);

// The image files that --input names, in order; none if it names a tensor file. Counts on stderr what else
// its directories hold.
std::vector<std::string> get_images(const Options& options);
// Rejects a model without preprocessing settings.
void require_preprocessing(const Compilation& compilation, const std::string& image);
// Decodes and preprocesses an image. Thread-safe.
void preprocess_image_file(const Compilation& compilation, const std::string& path, std::span<float> image);
// A zero-filled batch for at least this many samples. A fixed batch may be larger.
Batch make_blank_batch(const Compilation& compilation, std::size_t count);
Batch make_image_batch(const Compilation& compilation, std::span<const std::string> images);
// One batch: from --input, or else seeded, with each dynamic dimension at its bound.
Batch get_batch(const Options& options, const Compilation& compilation);

// Whether each output's first axis is the batch.
bool has_samples(const Compilation& compilation);
// Rejects a model without them. `requester` names the feature that needs them.
void require_samples(const Compilation& compilation, std::string_view feature_name);
std::vector<HostTensor> get_sample(std::span<const HostTensor> outputs, std::size_t index);
// The outputs under their names. Rejects any that is not finite.
std::vector<FloatTensor> get_checked_results(const Compilation& compilation,
                                             std::span<const HostTensor> outputs,
                                             const std::filesystem::path& input);

}  // namespace diecast
