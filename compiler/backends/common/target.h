// A back end at one precision: the only interface between a back end and the rest of the compiler.
#pragma once

#include <mlir/Pass/Pass.h>

#include "compiler/backends/common/toolchain.h"
#include "compiler/conversion/kernel_library.h"
#include "compiler/emit/source_template.h"
#include "compiler/weights/formats.h"

namespace diecast {

using Passes = std::vector<std::unique_ptr<mlir::Pass>>;

// Totals over the steps of one run, with dynamic dimensions at their bounds.
struct RunTotals {
  double steps = 0, flops = 0, bytes = 0;
};

class Target {
 public:
  // Options of the nn transforms.
  struct Rewrites {
    bool widens_sensitive_linears = false;  // some linears need a wider operand type
    bool late_queries = false;              // see merge-projections
  };

  Target(std::string name, std::string precision, double tolerance)
      : name(std::move(name)), precision(std::move(precision)), tolerance(tolerance) {}
  virtual ~Target() = default;

  const std::string name, precision;
  // The maximum relative L2 error against float64 that `verify` accepts.
  const double tolerance;

  // In the order of the compiler's calls.
  virtual plan::TargetAttr get_attribute(mlir::MLIRContext* context) const = 0;
  virtual Rewrites rewrites() const = 0;
  virtual Passes make_nn_passes() const { return {}; }
  virtual const KernelLibrary& kernels() const = 0;
  virtual Passes make_plan_passes() const { return {}; }
  virtual Passes make_memory_passes() const { return {}; }  // for a model in the plan dialect
  virtual Formats formats() const = 0;
  virtual SourceTemplate make_source_template(plan::ProgramOp program, std::size_t weight_bytes) const = 0;
  virtual Project project() const = 0;
  // The build commands for a shared library that runs on the host.
  virtual Build build(const Sources& sources) const = 0;

  // Whether a host callback runs after each step, to time it and read its buffers.
  virtual bool has_observable_steps() const = 0;
  // Whether the library runs on runtime/cuda/sim, which counts the work of each launch.
  virtual bool is_simulated() const { return false; }
  // For `explain`: "12 steps and 1.00 GFLOP, and touches ...", and the workspace size.
  virtual std::string format_run(const RunTotals& totals) const = 0;
  virtual std::string format_workspace(plan::ProgramOp program) const = 0;
};

using Targets = std::vector<std::unique_ptr<const Target>>;

}  // namespace diecast
