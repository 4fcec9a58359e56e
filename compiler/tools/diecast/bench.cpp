// Times generated code in a separate process, so that its memory use excludes the compiler's.
#include "compiler/tools/diecast/bench.h"

#include <omp.h>

#include "compiler/analysis/costs.h"
#include "compiler/analysis/roofline.h"
#include "compiler/emit/text.h"
#include "compiler/host/build.h"
#include "compiler/host/executable.h"
#include "compiler/io/files.h"
#include "compiler/io/temporary_directory.h"
#include "compiler/tools/diecast/commands.h"

namespace diecast {

namespace fs = std::filesystem;

namespace {

Json run_timer(const Options& options, const Compilation& compilation, const Batch& batch,
               bool count_launches) {
  const TemporaryDirectory directory;
  write_bytes(directory / "weights", compilation.packer.pack(get_weights(options, compilation)).bytes());
  Json job = {{"library", compilation.library()},
              {"name", compilation.sources.name},
              {"weights", directory / "weights"},
              {"threads", options.threads > 0 ? options.threads : omp_get_max_threads()},
              {"find_peak", compilation.target.has_observable_steps()},
              {"count_launches", count_launches},
              {"counts", count_arguments(compilation, batch.dynamic_dims)}};
  for (const auto& [index, input] : llvm::enumerate(batch.inputs)) {
    job["inputs"].push_back(directory / fmt::format("input{}", index));
    write_bytes(job["inputs"].back(), input.bytes());
  }
  for (const nn::TensorSpec& spec : compilation.interface.outputs)
    job["output_sizes"].push_back(count_elements(batch.dynamic_dims.resolve(spec.shape)));
  const fs::path timer = fs::read_symlink("/proc/self/exe").parent_path() / "diecast-timer";
  const bool succeeded = run_program({timer, job.dump()}, directory / "log");
  const std::string log = fs::exists(directory / "log") ? read_text(directory / "log", SIZE_MAX) : "";
  if (!succeeded) reject("{} failed: {}", timer.string(), log);
  return Json::parse(log);
}

// Adds each step's time to the timer's report, and the operations, which are known at the bounds.
void add_steps(Json& report, const Compilation& compilation, const DynamicDims& dynamic_dims) {
  llvm::DenseMap<mlir::Operation*, double> times;
  for (const auto& [step, time] :
       llvm::zip(list_executed_steps(compilation.program(), dynamic_dims), report["step_ms"]))
    times[step] += time.get<double>();
  report.erase("step_ms");
  const bool at_bounds = is_at_bounds(compilation, dynamic_dims);
  const auto add_rate = [&](Json& entry, double flops, double ms) {
    if (!at_bounds || flops == 0 || ms == 0) return;
    entry["gflops"] = flops / ms / 1e6;
    if (report.contains("peak_gflops"))
      entry["share_of_peak"] = flops / ms / 1e6 / report["peak_gflops"].get<double>();
  };
  double flops = 0;
  Json steps;
  for (const StepCost& cost : get_step_costs(compilation)) {
    steps.push_back({{"purpose", cost.purpose}, {"step", cost.kernels}, {"ms", times[cost.step]}});
    add_rate(steps.back(), cost.runs * cost.flops, times[cost.step]);
    flops += cost.runs * cost.flops;
  }
  add_rate(report, flops, report["median_ms"]);
  report["steps"] = steps;
}

std::string format_utilization(const Json& entry) {
  return entry.contains("share_of_peak") ? fmt::format("{:.0f}%", 100 * entry["share_of_peak"].get<double>())
                                         : "-";
}

void print_estimate(const Json& report) {
  fmt::print("{} in {}: {} launches, and an estimated {:.3f} ms on an H100\n",
             report["name"].get<std::string>(), report["precision"].get<std::string>(),
             report["launches"].get<int>(), report["estimated_ms"].get<double>());
  fmt::print(
      "The times are roofline estimates from the simulator's counts, not measurements. Each row is one "
      "launch.\n\n");
  constexpr const char* kRow = "{:>4} {:>7} {:>10} {:>10} {:>10} {:>10} {:>8}  {:<13} {}\n";
  fmt::print(kRow, "runs", "blocks", "MMAs", "loaded", "stored", "shared", "est. µs", "bound by", "step");
  for (const Json& step : report["steps"]) {
    for (const Json& launch : step["launches"]) {
      const auto number = [&](const char* key) { return launch[key].get<double>(); };
      const auto if_known = [&](const std::string& text) { return number("blocks") > 0 ? text : "-"; };
      fmt::print(kRow, step["runs"].get<int>(), if_known(fmt::format("{}", number("blocks"))),
                 if_known(fmt::format("{:.0f}", number("mma_instructions"))),
                 format_bytes(number("global_load_bytes")), format_bytes(number("global_store_bytes")),
                 if_known(format_bytes(number("shared_bytes"))),
                 fmt::format("{:.1f}", number("estimated_us")), launch["bound"].get<std::string>(),
                 step["purpose"].get<std::string>());
    }
  }
}

// Timing the simulator would say nothing about a GPU.
void profile_in_simulator(const Options& options, const Compilation& compilation) {
  const Batch batch = get_batch(options, compilation);
  const Json launches = run_timer(options, compilation, batch, /*count_launches=*/true);
  Json report =
      estimate_run(compilation, batch.dynamic_dims, launches.get<std::vector<cuda_sim::LaunchCounts>>());
  report.update(
      {{"name", compilation.sources.name}, {"target", options.target}, {"precision", options.precision}});
  if (options.json) return fmt::print("{}\n", report.dump());
  print_estimate(report);
}

}  // namespace

Json measure(const Options& options, const Compilation& compilation) {
  const Batch batch = get_batch(options, compilation);
  Json report = run_timer(options, compilation, batch, /*count_launches=*/false);
  add_steps(report, compilation, batch.dynamic_dims);
  report.update(
      {{"name", compilation.sources.name}, {"target", options.target}, {"precision", options.precision}});
  return report;
}

int run_bench_command(const Options& options) {
  const Compilation compilation = get_compilation(options);
  if (options.profile && compilation.target.is_simulated()) {
    profile_in_simulator(options, compilation);
    return 0;
  }
  Json report = measure(options, compilation);
  if (!options.profile) report.erase("steps");
  if (options.json) {
    fmt::print("{}\n", report.dump());
    return 0;
  }

  const auto number = [&](const char* key) { return report.value(key, 0.0); };
  fmt::print("{} in {} on {} threads: {:.3f} ms (median of {} runs; fastest {:.3f} ms)\n",
             report["name"].get<std::string>(), options.precision, number("threads"), number("median_ms"),
             number("runs"), number("min_ms"));
  if (report.contains("share_of_peak")) {
    fmt::print("{:.0f} GFLOP/s, {} of the {:.0f} that multiply-add instructions reach here\n",
               number("gflops"), format_utilization(report), number("peak_gflops"));
  }
  fmt::print("Peak memory {}; {:.1f} ms to load the weights\n", format_bytes(number("peak_rss_bytes")),
             number("load_ms"));
  if (!options.profile) return 0;
  fmt::print("\n       ms  of peak\n");
  for (const Json& step : report["steps"])
    fmt::print("{:9.3f} {:>8}  {}\n", step["ms"].get<double>(), format_utilization(step),
               step["purpose"].get<std::string>());
  return 0;
}

}  // namespace diecast
