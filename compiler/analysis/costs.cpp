#include "compiler/analysis/costs.h"

#include <fmt/format.h>

namespace diecast {

namespace {

// A view in a loop over a pooled axis takes one index of it.
double get_accessed_fraction(plan::ViewOp view) {
  double fraction = 1;
  for (const auto [subscript, axis] : llvm::zip(view.getSubscripts(), view.getMemory().getType().tokens())) {
    const auto argument = mlir::dyn_cast<mlir::BlockArgument>(subscript);
    const bool is_one = argument ? mlir::isa<plan::LoopOp>(argument.getOwner()->getParentOp())
                                 : mlir::isa<plan::IndexOp>(subscript.getDefiningOp());
    if (is_one) fraction /= static_cast<double>(axis.getSize());
  }
  return fraction;
}

// Data that a step has written is read from the cache.
double get_bytes(plan::StepOp step, Formats formats) {
  llvm::StringMap<double> of_weights;
  llvm::DenseMap<mlir::Value, double> read, written;
  const auto count = [&](const plan::Access& access) {
    if (auto param = access.memory.getDefiningOp<plan::ParamOp>()) {
      of_weights[param.getInitializer()] = static_cast<double>(formats(param).bytes);
      return;
    }
    const bool is_scratch = step->isAncestor(mlir::Value(access.memory).getParentBlock()->getParentOp());
    if (is_scratch || (!access.is_write && written.contains(access.memory))) return;
    double& max = (access.is_write ? written : read)[access.memory];
    max = std::max(max, get_accessed_fraction(access.view) *
                            static_cast<double>(plan::get_bytes(nn::get_type(access.memory))));
  };
  step.walk([&](plan::Kernel kernel) {
    llvm::SmallVector<plan::Access> accesses = plan::get_accesses(kernel);
    std::ranges::stable_sort(accesses, {}, &plan::Access::is_write);
    std::ranges::for_each(accesses, count);
  });
  const auto total = [](const auto& bytes) { return llvm::sum_of(llvm::make_second_range(bytes)); };
  return total(of_weights) + total(read) + total(written);
}

double get_runs(plan::StepOp step) {
  double runs = 1;
  for (auto loop = step->getParentOfType<plan::LoopOp>(); loop;
       loop = loop->getParentOfType<plan::LoopOp>()) {
    runs *= static_cast<double>(loop.getAxis().getSize());
  }
  return runs;
}

std::string format_partitioning(plan::StepOp step) {
  std::string partitioning = step.getRows().empty() ? "one row" : "rows " + nn::format_shape(step.getRows());
  if (step.getTile() > 1) partitioning += fmt::format(" in tiles of {}", step.getTile());
  if (!step.getSequences().empty()) partitioning += " for each of " + nn::format_shape(step.getSequences());
  if (step.getMaxPartitions() > 1)
    partitioning += fmt::format(", in up to {} partitions", step.getMaxPartitions());
  if (step.getPhases() > 1) partitioning += fmt::format(", as {} launches", step.getPhases());
  return partitioning;
}

}  // namespace

std::vector<StepCost> get_step_costs(const Compilation& compilation) {
  std::vector<StepCost> costs;
  compilation.program().walk([&](plan::StepOp step) {
    costs.push_back({.step = step,
                     .purpose = step.getPurpose().str(),
                     .kernels = plan::describe_kernels(step),
                     .partitioning = format_partitioning(step),
                     .runs = get_runs(step),
                     .launches = static_cast<double>(step.getPhases()),
                     .flops = step.getFlops(),
                     .bytes = get_bytes(step, compilation.target.formats())});
  });
  for (plan::CheckFiniteOp check : compilation.program().getOps<plan::CheckFiniteOp>()) {
    for (const mlir::Value output : check.getOutputs()) {
      costs.push_back({.step = check,
                       .purpose = "Overflow check",
                       .kernels = "Finite check.",
                       .partitioning = "all of " + nn::format_shape(nn::get_type(output).getAxes()),
                       .bytes = static_cast<double>(plan::get_bytes(nn::get_type(output)))});
    }
  }
  return costs;
}

std::vector<std::size_t> get_execution_order(const Compilation& compilation, llvm::ArrayRef<StepCost> costs,
                                             const DynamicDims& dynamic_dims) {
  llvm::DenseMap<mlir::Operation*, std::size_t> indices;
  for (const auto [index, cost] : llvm::enumerate(costs)) indices[cost.step] = index;
  std::vector<std::size_t> order;
  for (const plan::StepOp step : list_executed_steps(compilation.program(), dynamic_dims))
    order.push_back(indices.at(step));
  for (const auto [index, cost] : llvm::enumerate(costs)) {
    if (mlir::isa<plan::CheckFiniteOp>(cost.step)) order.push_back(index);
  }
  return order;
}

bool is_at_bounds(const Compilation& compilation, const DynamicDims& dynamic_dims) {
  return llvm::all_of(compilation.interface.dynamic_dims,
                      [&](nn::AxisAttr axis) { return dynamic_dims.resolve(axis) == axis.getSize(); });
}

}  // namespace diecast
