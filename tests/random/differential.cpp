#include "tests/random/differential.h"

#include "compiler/backends/pipeline.h"
#include "compiler/frontend/stack.h"
#include "compiler/host/executable.h"
#include "compiler/weights/seeded.h"

namespace diecast {

namespace {

constexpr uint64_t kSeed = 7;

// Some dynamic dimensions at their bounds, some at 1, and some between.
DynamicDims choose_dynamic_dims(mlir::ModuleOp model) {
  DynamicDims dynamic_dims;
  const nn::Interface interface = nn::get_interface(nn::get_entry(model));
  for (const auto [index, count] : llvm::enumerate(interface.dynamic_dims)) {
    const int64_t choices[] = {count.getSize(), count.getSize() - count.getSize() / 8 - (count.getSize() > 1),
                               1};
    dynamic_dims[count.getName().str()] = choices[(index + count.getSize()) % 3];
  }
  return dynamic_dims;
}

double compute_max_error(const std::vector<Array>& actual, const std::vector<Array>& expected) {
  double worst = 0;
  for (const auto& [a, b] : llvm::zip_equal(actual, expected)) {
    worst = std::max(worst, a.dims == b.dims ? compute_relative_error(a.values, b.values) : INFINITY);
  }
  return worst;
}

}  // namespace

std::string check_passes(const Json& description, const Target& target) try {
  const auto context = make_context();
  const mlir::OwningOpRef model =
      lower_stack(*context, describe({"stack.json", description, {}}).stack.root());
  const DynamicDims dynamic_dims = choose_dynamic_dims(*model);
  const std::vector<Array> inputs =
      make_seeded_inputs(nn::get_interface(nn::get_entry(*model)).inputs, dynamic_dims, kSeed);
  const auto result = [&] { return interpret(*model, make_seeded_weights(kSeed), inputs, dynamic_dims); };
  const std::vector<Array> expected = result();
  std::string problem;
  const auto compare = [&](llvm::StringRef pass) {
    if (!problem.empty()) return;
    const double error = compute_max_error(result(), expected);
    if (error > 1e-10) problem = fmt::format("{} changes the result by {:.1e}", pass.str(), error);
  };
  run_passes(*model, target, {.after_pass = compare});
  return problem;
} catch (const std::logic_error& internal_error) {
  return internal_error.what();
}

std::string check_source_generation(const Json& description, const Target& target) try {
  const Compilation compilation(describe({"stack.json", description, {}}), target);
  return "";
} catch (const std::logic_error& error) {
  return error.what();
}

std::string check_built_model(const Json& description, const Target& target) try {
  const Description described = describe({"stack.json", description, {}});
  Compilation checked(described, target, /*checked=*/true);
  // This builds several times faster, and must give the same bits as the optimized build below.
  if (target.name == "cpu") checked.extra_flags = " -O0";
  const Compilation as_shipped(described, target);
  const Batch batch = make_seeded_batch(checked, choose_dynamic_dims(*checked.model), kSeed);
  const WeightSource weights = make_seeded_weights(kSeed);
  const std::vector<Array> expected =
      interpret(*checked.model, weights, to_arrays(batch.inputs), batch.dynamic_dims);
  try {
    const std::vector<Array> actual = to_arrays(Executable(checked, weights, 1).run_checked(batch));
    const double error = compute_max_error(actual, expected);
    if (error > target.tolerance) return fmt::format("built code is off by {:.1e}", error);
    if (compute_max_error(to_arrays(Executable(checked, weights, 3).run_checked(batch)), actual) != 0) {
      return "three threads give other bits than one";
    }
    // The second run starts with the first run's data in the workspace.
    const Executable sharing(as_shipped, weights, 3);
    for (int run = 0; run < 2; ++run) {
      if (compute_max_error(to_arrays(sharing.run(batch)), actual) != 0)
        return "buffers that share memory give other bits";
    }
    return "";
  } catch (const InputError& error) {
    return error.what();
  }
} catch (const std::logic_error& internal_error) {
  return internal_error.what();
}

}  // namespace diecast
