// diecast-timer: the process in which `diecast bench` runs a model. Its one argument and its output are JSON.
#include <algorithm>
#include <chrono>
#include <fstream>
#include <nlohmann/json.hpp>

#include "compiler/analysis/launch_counts.h"
#include "compiler/host/library.h"
#include "compiler/tools/timer/peak.h"
#include "runtime/status.h"

namespace {

using Json = nlohmann::json;

constexpr double kWarmUpMs = 200, kBudgetMs = 1500;
constexpr std::size_t kMinRuns = 5, kMaxRuns = 2000;

double get_time_ms() {
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

double compute_median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// getrusage would count the parent's memory from before exec.
long get_peak_rss_bytes() {
  std::ifstream status("/proc/self/status");
  long kibibytes = 0;
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  status >> kibibytes;
  return kibibytes * 1024;
}

struct StepTimer {
  double last = 0;
  std::size_t step = 0;
  std::vector<double> totals;

  void record_step() {
    if (step == totals.size()) totals.push_back(0);
    const double now = get_time_ms();
    totals[step++] += now - std::exchange(last, now);
  }
};

// The arguments of a run. `inputs` and `outputs` point into the other members.
struct Tensors {
  explicit Tensors(const Json& job) : dynamic_dims(job["counts"].get<std::vector<int>>()) {
    for (const std::string path : job["inputs"]) {
      std::vector<char>& bytes = input_bytes.emplace_back(std::filesystem::file_size(path));
      std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
      inputs.push_back(bytes.data());
    }
    for (const std::size_t size : job["output_sizes"])
      outputs.push_back(output_floats.emplace_back(size).data());
  }

  std::vector<std::vector<char>> input_bytes;
  std::vector<std::vector<float>> output_floats;
  std::vector<const void*> inputs;
  std::vector<float*> outputs;
  std::vector<int> dynamic_dims;
};

// Returns the simulator's counts for each launch of one run.
Json count_launches(const Json& job) {
  diecast::Library library(job["library"].get<std::string>(), job["name"]);
  Json launches = Json::array();
  const auto record = [](const cuda_sim::LaunchCounts& counts, void* list) {
    static_cast<Json*>(list)->push_back(counts);
  };
  library.get_function<decltype(cuda_sim_start_profiling)>("cuda_sim_start_profiling")(record, &launches);
  library.load(job["weights"].get<std::string>());
  library.start({});
  const Tensors tensors(job);
  const diecast_status status = library.try_run(tensors.inputs, tensors.outputs, tensors.dynamic_dims);
  // The blocks that are not sampled leave NaN in the outputs.
  if (status.code != std::to_underlying(diecast::Code::kOverflow)) library.check(status);
  return launches;
}

Json time_model(const Json& job) {
  diecast::Library library(job["library"].get<std::string>(), job["name"]);
  const double load_start = get_time_ms();
  library.load(job["weights"].get<std::string>());
  Json report = {{"load_ms", get_time_ms() - load_start}, {"threads", job["threads"]}};
  StepTimer timer;
  library.start(
      {job["threads"], nullptr, &timer, [](void* self) { static_cast<StepTimer*>(self)->record_step(); }});

  const Tensors tensors(job);
  const auto run = [&] {
    const double start = get_time_ms();
    timer.last = start;
    timer.step = 0;
    library.run(tensors.inputs, tensors.outputs, tensors.dynamic_dims);
    return get_time_ms() - start;
  };

  report["first_run_ms"] = run();
  while (get_time_ms() - load_start < kWarmUpMs) run();
  std::ranges::fill(timer.totals, 0);
  std::vector<double> times;
  for (const double start = get_time_ms();
       times.size() < kMinRuns || (times.size() < kMaxRuns && get_time_ms() - start < kBudgetMs);) {
    times.push_back(run());
  }
  for (double& total : timer.totals) total /= static_cast<double>(times.size());
  report.update({{"median_ms", compute_median(times)},
                 {"min_ms", std::ranges::min(times)},
                 {"runs", times.size()},
                 {"step_ms", timer.totals},
                 {"peak_rss_bytes", get_peak_rss_bytes()}});
  if (job["find_peak"])
    report["peak_gflops"] = diecast::measure_peak_gflops(library.model().precision, job["threads"]);
  return report;
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 2) throw std::runtime_error("this program serves `diecast bench`; run that");
  const Json job = Json::parse(arguments[1]);
  fmt::print("{}\n", (job["count_launches"] ? count_launches(job) : time_model(job)).dump());
  return 0;
} catch (const std::exception& problem) {
  std::fprintf(stderr, "%s\n", problem.what());
  return 1;
}
