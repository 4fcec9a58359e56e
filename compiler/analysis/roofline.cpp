#include "compiler/analysis/roofline.h"

#include "compiler/analysis/costs.h"

namespace diecast {

namespace {

// An H100 SXM. Rates are per microsecond.
constexpr double kCycles = 1755;
constexpr double kMmaInstructionsPerSm = kCycles * 4 / 6.4;  // mma.sync reaches 62% of the tensor cores' peak
constexpr double kSharedBytesPerSm = kCycles * 128, kGlobalBytesPerSm = kCycles * 32;
constexpr double kDramBytes = 3e6;
constexpr double kLibraryFlopsIn16Bits = 600e6, kLibraryFlopsInF32 = 47e6;
// An L2 hit takes about 0.15 µs, and few of a thread's loads overlap.
constexpr double kBlockingLoadUs = 0.1, kLaunchUs = 2;

struct Bound {
  const char* resource;
  double us;
};

// `flops` and `distinct_bytes` are those of the plan. They are zero where they are unknown.
Bound find_bound(const cuda_sim::LaunchCounts& counts, double flops, double distinct_bytes, bool is_f32) {
  const double traffic = counts.global_load_bytes + counts.global_store_bytes;
  if (counts.blocks == 0) {
    return {"cuBLASLt",
            std::max(flops / (is_f32 ? kLibraryFlopsInF32 : kLibraryFlopsIn16Bits), traffic / kDramBytes)};
  }
  const double blocks_per_sm = std::ceil(counts.blocks / cuda_sim::kProfiledMultiprocessors);
  const double fraction = blocks_per_sm / counts.blocks;  // of the work, on the busiest SM
  const double waves = std::ceil(blocks_per_sm / counts.resident_blocks);
  const Bound bounds[] = {{"tensor cores", fraction * counts.mma_instructions / kMmaInstructionsPerSm},
                          {"shared memory", fraction * counts.shared_bytes / kSharedBytesPerSm},
                          {"L2 bandwidth", fraction * traffic / kGlobalBytesPerSm},
                          {"DRAM", std::min(distinct_bytes, traffic) / kDramBytes},
                          {"load latency", waves * counts.blocking_loads * kBlockingLoadUs}};
  return std::ranges::max(bounds, {}, &Bound::us);
}

}  // namespace

Json estimate_run(const Compilation& compilation, const DynamicDims& dynamic_dims,
                  llvm::ArrayRef<cuda_sim::LaunchCounts> launches) {
  std::vector<StepCost> costs = get_step_costs(compilation);
  std::vector<std::size_t> order = get_execution_order(compilation, costs, dynamic_dims);
  // The remaining launches precede the steps, and check the index inputs.
  auto index_checks = static_cast<double>(launches.size());
  for (const std::size_t index : order) index_checks -= costs[index].launches;
  costs.insert(costs.begin(),
               {.purpose = "Index check", .kernels = "Range check.", .launches = index_checks});
  for (std::size_t& index : order) ++index;
  if (index_checks > 0) order.insert(order.begin(), 0);

  const bool at_bounds = is_at_bounds(compilation, dynamic_dims);
  Json report = {{"launches", launches.size()}};
  double total_us = 0;
  std::map<std::size_t, Json> steps;
  for (const std::size_t index : order) {
    const StepCost& cost = costs[index];
    Json estimates;
    for (int phase = 0; phase < cost.launches; ++phase) {
      const cuda_sim::LaunchCounts& counts = launches.consume_front();
      const Bound bound = find_bound(counts, at_bounds ? cost.flops : 0, at_bounds ? cost.bytes : 0,
                                     compilation.target.precision == "f32");
      estimates.emplace_back(counts).update(
          {{"estimated_us", kLaunchUs + bound.us}, {"bound", bound.resource}});
      total_us += kLaunchUs + bound.us;
    }
    const int runs = steps.contains(index) ? steps[index]["runs"].get<int>() : 0;
    steps[index] = {
        {"purpose", cost.purpose}, {"step", cost.kernels}, {"runs", runs + 1}, {"launches", estimates}};
    if (at_bounds) steps[index]["flops"] = cost.flops;
  }
  report["estimated_ms"] = total_us / 1000;
  for (const Json& step : std::views::values(steps)) report["steps"].push_back(step);
  return report;
}

}  // namespace diecast
