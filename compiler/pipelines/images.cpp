#include "compiler/pipelines/images.h"

#include "compiler/io/files.h"
#include "compiler/io/tensors/results.h"
#include "compiler/pipelines/job.h"
#include "compiler/pipelines/long_job.h"
#include "compiler/pipelines/summary.h"
#include "compiler/support/parallel.h"

namespace diecast {

namespace {

class ImageRunner {
 public:
  ImageRunner(const Options& options, const Compilation& compilation)
      : options_(options),
        compilation_(compilation),
        executable_(compilation, get_weights(options, compilation), options.threads),
        threads_(options.threads > 0 ? options.threads : omp_get_max_threads()),
        batch_size_(compilation.interface.inputs[0].shape.size(0)),
        image_floats_(compilation.interface.inputs[0].shape.elements() / batch_size_) {}

  LongJob::Work work() {
    // Decoding and inference alternate, each on all threads. With enough images, threads seldom wait for the
    // last one.
    constexpr std::size_t kEachThread = 16, kMaxFloats = 64 << 20;
    const std::size_t expected = std::min(kEachThread * threads_, kMaxFloats / image_floats_);
    const std::size_t batches = std::max<std::size_t>(expected / batch_size_, 1);
    return {"images", executable_.identity(), batches * batch_size_,
            std::bind_front(&ImageRunner::run, this)};
  }

 private:
  std::vector<LongJob::Outcome> run(std::span<const std::string> files) {
    images_.resize(files.size() * image_floats_);
    std::vector<LongJob::Outcome> outcomes(files.size());
    const auto decode = [&](std::size_t i) {
      outcomes[i] =
          catch_input_error(files[i], [&] { preprocess_image_file(compilation_, files[i], image(i)); });
    };
    for_each_in_parallel(files.size(), decode, threads_);

    std::vector<std::size_t> decoded;
    for (const auto& [i, outcome] : llvm::enumerate(outcomes)) {
      if (outcome) decoded.push_back(i);
    }
    for (const auto members : std::views::chunk(decoded, batch_size_)) {
      Batch batch = make_blank_batch(compilation_, members.size());
      for (const auto [row, i] : llvm::enumerate(members))
        std::ranges::copy(image(i), &batch.inputs[0].floats[row * image_floats_]);
      const std::vector<HostTensor> outputs = executable_.run(batch);
      for (const auto [row, i] : llvm::enumerate(members))
        outcomes[i] = get_result(files[i], get_sample(outputs, row));
    }
    return outcomes;
  }

  std::span<float> image(std::size_t index) {
    return std::span(images_).subspan(index * image_floats_, image_floats_);
  }

  // One output after another, or nothing if they are printed.
  LongJob::Outcome get_result(const std::string& file, const std::vector<HostTensor>& outputs) const {
    std::string bytes;
    LongJob::Outcome checked = catch_input_error(file, [&] {
      for (const FloatTensor& output : get_checked_results(compilation_, outputs, file))
        bytes += output.values.text();
    });
    if (!checked) return checked;
    if (!options_.output.empty()) return bytes;
    if (options_.json) {
      print_json_line(compilation_, outputs, file);
    } else {
      print_summary(compilation_, outputs, file);
    }
    return "";
  }

  const Options& options_;
  const Compilation& compilation_;
  Executable executable_;
  int threads_;
  std::size_t batch_size_, image_floats_;
  std::vector<float> images_;
};

// Each output, with a row for each image. They are read from the job as they are written.
std::vector<FloatTensor> get_results(const Compilation& compilation, const LongJob& job, std::size_t images) {
  std::vector<FloatTensor> results;
  std::uint64_t start = 0;
  for (const nn::TensorSpec& spec : compilation.interface.outputs) {
    const Dims row = with_size(DynamicDims().resolve(spec.shape), 0, 1);
    const std::uint64_t row_bytes = sizeof(float) * count_elements(row);
    const auto fetch = [&job, start](std::uint64_t image, std::uint64_t offset, std::span<char> into) {
      job.read(image, start + offset, into);
    };
    results.emplace_back(spec.name, with_size(row, 0, static_cast<int64_t>(images)),
                         Bytes::of_rows(images, row_bytes, fetch));
    start += row_bytes;
  }
  return results;
}

}  // namespace

int run_images(const Options& options, const Compilation& compilation, std::vector<std::string> images) {
  require_preprocessing(compilation, images[0]);
  require_samples(compilation, "several images");
  const bool can_go_on = !options.output.empty() && !is_device_or_pipe(options.output);
  LongJob job(can_go_on ? options.output.string() + ".unfinished" : "");
  ImageRunner runner(options, compilation);
  job.run(images, runner.work());
  if (!options.output.empty())
    write_results(options.output, get_results(compilation, job, images.size()), images);
  return job.finish();
}

}  // namespace diecast
