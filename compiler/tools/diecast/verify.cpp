#include "compiler/analysis/mismatch.h"
#include "compiler/analysis/test_inputs.h"
#include "compiler/host/executable.h"
#include "compiler/pipelines/job.h"
#include "compiler/pipelines/progress.h"
#include "compiler/tools/diecast/commands.h"

namespace diecast {

namespace {

// For an ill-conditioned result, a few roundings determine the error, so correct f32 computations differ
// widely. The interpreter's f32 error is therefore sampled on several inputs that differ in their last bits.
constexpr double kMaxF32ErrorRatio = 4;
constexpr int kF32SampleCount = 4;

std::vector<Array> perturb_input(std::vector<Array> inputs, std::span<const nn::TensorSpec> specs,
                                 int steps) {
  for (auto [input, spec] : llvm::zip(inputs, specs)) {
    if (!spec.shape.getElement().isF32()) continue;
    for (double& value : input.values) value = static_cast<float>(value * (1 + steps * 0x1p-23));
  }
  return inputs;
}

std::vector<Array> read_expected(const Compilation& compilation, const std::filesystem::path& path,
                                 const DynamicDims& dynamic_dims) {
  const TensorFile file = read_tensors(path);
  std::vector<Array> arrays;
  for (const nn::TensorSpec& spec : compilation.interface.outputs) {
    const StoredTensor& stored = find_tensor(spec, compilation.interface.outputs.size(), file, path);
    Array& array = arrays.emplace_back(dynamic_dims.resolve(spec.shape));
    if (stored.shape != array.dims) {
      reject("{}: {} has shape [{}]; expected the model's output shape [{}]; save the output for this input",
             path.string(), spec.name, fmt::join(stored.shape, ", "), fmt::join(array.dims, ", "));
    }
    stored.read(array.values);
  }
  return arrays;
}

// Compares the generated code's outputs for one input with the interpreter's.
class OutputVerifier {
 public:
  OutputVerifier(const Compilation& compilation, const WeightSource& weights, const TestInput& input,
                 std::vector<Array> actual, Progress& progress)
      : compilation_(compilation),
        weights_(weights),
        batch_(input.batch),
        on_input_(input.name.empty() ? "" : " on " + input.name),
        actual_(std::move(actual)),
        progress_(progress) {}

  bool agrees_with_interpreter() { return agrees_with(exact(), "the float64 interpreter"); }

  // Prints each output's error.
  bool agrees_with(std::span<const Array> expected, std::string_view source) {
    const double tolerance = compilation_.target.tolerance;
    bool all_close = true;
    for (const auto& [index, spec] : llvm::enumerate(compilation_.interface.outputs)) {
      const double error = compute_relative_error(actual_[index].values, expected[index].values);
      bool close = error <= tolerance;
      std::string standard = fmt::format("tolerance {:.0e}", tolerance);
      if (!close && std::isfinite(error) && compilation_.target.precision == "f32") {
        const double f32_error = get_f32_error(index, error / kMaxF32ErrorRatio);
        close = std::isfinite(f32_error) && error <= kMaxF32ErrorRatio * f32_error;
        standard = fmt::format("past the {}, {} {} times the {:.1e} that f32 rounding causes on this input",
                               standard, close ? "but within" : "and past", kMaxF32ErrorRatio, f32_error);
      }
      progress_.clear();
      fmt::print("{} {}{}: {:.1e} from {} ({})\n", close ? "ok  " : "FAIL", format_truncated(spec.name),
                 on_input_, error, source, standard);
      all_close &= close;
    }
    return all_close;
  }

 private:
  const std::vector<Array>& exact() {
    if (exact_.empty()) exact_ = run_interpreter(to_arrays(batch_.inputs), /*in_f32=*/false);
    return exact_;
  }

  // The maximum f32 error of one output over the samples. Sampling stops once it reaches `enough`.
  double get_f32_error(std::size_t output, double enough) {
    double largest = 0;
    for (int tried = 0; tried < kF32SampleCount && largest < enough; ++tried) {
      if (tried == std::ssize(f32_results_)) {
        f32_results_.push_back(run_interpreter(
            perturb_input(to_arrays(batch_.inputs), compilation_.interface.inputs, tried), /*in_f32=*/true));
      }
      largest = std::max(largest,
                         compute_relative_error(f32_results_[tried][output].values, exact()[output].values));
    }
    return largest;
  }

  std::vector<Array> run_interpreter(std::vector<Array> inputs, bool in_f32) const {
    const auto report = [&](double fraction) {
      progress_.set(fmt::format("Interpreting in {}{}: {:.0f}%", in_f32 ? "f32" : "float64", on_input_,
                                100 * fraction));
    };
    return interpret(*compilation_.model, weights_, std::move(inputs), batch_.dynamic_dims, {in_f32, report});
  }

  const Compilation& compilation_;
  const WeightSource& weights_;
  const Batch& batch_;
  std::string on_input_;
  std::vector<Array> actual_, exact_;
  std::vector<std::vector<Array>> f32_results_;
  Progress& progress_;
};

void print_first_mismatch(const Options& options, const Compilation& compilation, const WeightSource& weights,
                          const Batch& batch, Progress& progress) {
  progress.set("Looking for the first step that differs");
  const Compilation checked(compilation.description, compilation.target, /*checked=*/true);
  const std::string step =
      find_first_mismatch(checked, Executable(checked, weights, options.threads), weights, batch);
  progress.clear();
  fmt::print("{}\n", step);
}

std::vector<TestInput> get_test_inputs(const Options& options, const Compilation& compilation) {
  if (options.inputs.empty()) return make_test_inputs(compilation, options.seed.value_or(0));
  return {{"", get_batch(options, compilation)}};
}

}  // namespace

int run_verify_command(const Options& options) {
  const Compilation compilation = get_compilation(options);
  const WeightSource weights = get_weights(options, compilation);
  const std::vector<TestInput> test_inputs = get_test_inputs(options, compilation);
  const auto expected = options.expected.empty()
                            ? std::vector<Array>()
                            : read_expected(compilation, options.expected, test_inputs[0].batch.dynamic_dims);
  Progress progress;
  progress.set("Packing the weights and building the code");
  Executable executable(compilation, weights, options.threads);
  for (const TestInput& input : test_inputs) {
    progress.set("Running the code");
    const Batch& batch = input.batch;
    OutputVerifier verifier(
        compilation, weights, input,
        to_arrays(options.checked ? executable.run_checked(batch) : executable.run(batch)), progress);
    if (!expected.empty() && verifier.agrees_with(expected, options.expected.string())) return 0;
    if (!verifier.agrees_with_interpreter()) {
      if (compilation.target.has_observable_steps())
        print_first_mismatch(options, compilation, weights, batch, progress);
      return 1;
    }
  }
  if (expected.empty()) return 0;
  fmt::print(
      "The generated code computes what is described, so the description, the weights or the input differ "
      "from what made {}.\n",
      options.expected.string());
  return 1;
}

}  // namespace diecast
