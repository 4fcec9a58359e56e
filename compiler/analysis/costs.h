// The cost of each step of a plan, for `explain` and `bench --profile`.
#pragma once

#include "compiler/host/compilation.h"

namespace diecast {

// With dynamic dimensions at their bounds.
struct StepCost {
  mlir::Operation* step = nullptr;
  std::string purpose;
  std::string kernels;         // a one-sentence summary
  std::string partitioning{};  // its partitioning into tasks
  double runs = 1;             // in one run of the model
  double launches = 1;         // in one execution of the step
  double flops = 0;            // of the GEMMs, in one execution of the step
  double bytes = 0;            // of weights and of tensors outside the scratch, each counted once
};

std::vector<StepCost> get_step_costs(const Compilation& compilation);

// Returns an index into `costs` for each step that a run executes, in order.
std::vector<std::size_t> get_execution_order(const Compilation& compilation, llvm::ArrayRef<StepCost> costs,
                                             const DynamicDims& dynamic_dims);

// Whether the costs apply to a run with these sizes.
bool is_at_bounds(const Compilation& compilation, const DynamicDims& dynamic_dims);

}  // namespace diecast
