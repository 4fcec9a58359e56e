#include "compiler/analysis/costs.h"
#include "compiler/analysis/html_report.h"
#include "compiler/emit/text.h"
#include "compiler/tools/diecast/bench.h"
#include "compiler/tools/diecast/commands.h"

namespace diecast {

namespace {

Json describe_steps(const Compilation& compilation) {
  const std::vector<StepCost> costs = get_step_costs(compilation);
  Json steps = Json::array();
  for (const StepCost& cost : costs) {
    steps.push_back({{"purpose", cost.purpose},
                     {"step", cost.kernels},
                     {"launches", static_cast<int>(cost.launches)},
                     {"flops", cost.flops},
                     {"bytes", cost.bytes}});
  }
  return {{"steps", steps}, {"order", get_execution_order(compilation, costs, {})}};
}

}  // namespace

int run_explain_command(const Options& options) {
  const Compilation compilation = get_compilation(options);
  if (options.json) {
    fmt::print("{}\n", describe_steps(compilation).dump());
    return 0;
  }
  if (options.html) {
    const bool can_time = has_weights(options, compilation) && compilation.target.has_observable_steps();
    fmt::print("{}", render_html_report(compilation, can_time ? measure(options, compilation) : Json()));
    return 0;
  }
  fmt::print("{}, for {} in {}\n", compilation.sources.name, options.target, options.precision);
  for (const nn::TensorSpec& spec : compilation.interface.inputs)
    fmt::print("  in   {} {}\n", format_truncated(spec.name), format_shape(spec.shape.getAxes()));
  for (const nn::TensorSpec& spec : compilation.interface.outputs)
    fmt::print("  out  {} {}\n", format_truncated(spec.name), format_shape(spec.shape.getAxes()));

  fmt::print("\nstep  runs  MFLOP each  bytes each\n");
  RunTotals totals;
  for (const auto& [index, cost] : llvm::enumerate(get_step_costs(compilation))) {
    fmt::print("{:4} {:5} {:11.1f} {:>11}  {}\n", index + 1, cost.runs, cost.flops / 1e6,
               format_bytes(cost.bytes), cost.purpose);
    fmt::print("{0:38}{1}\n{0:38}{2}\n", "", cost.kernels, cost.partitioning);
    totals.steps += cost.runs * cost.launches;
    totals.flops += cost.runs * cost.flops;
    totals.bytes += cost.runs * cost.bytes;
  }
  fmt::print("\nA run{} has {}.\n", compilation.interface.dynamic_dims.empty() ? "" : " at the bounds",
             compilation.target.format_run(totals));
  fmt::print("Weights: {}. Workspace: {}.\n", format_bytes(compilation.packer.layout().data_bytes),
             compilation.target.format_workspace(compilation.program()));
  return 0;
}

}  // namespace diecast
