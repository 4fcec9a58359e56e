#include "compiler/backends/cuda/cuda.h"

#include "compiler/backends/cuda/passes.h"
#include "compiler/backends/cuda/toolchain.h"
#include "compiler/emit/text.h"

namespace diecast {

namespace {

class GpuTarget : public Target {
 public:
  GpuTarget(const char* name, const char* precision, double tolerance, CudaOperand operand)
      : Target(name, precision, tolerance), operand_(operand), kernels_(get_cuda_kernels(operand)) {}

  plan::TargetAttr get_attribute(mlir::MLIRContext* context) const override {
    return plan::TargetAttr::get(
        context, "cuda", precision, /*max_small_gemm_size=*/1 << 15, /*saturating_row_count=*/1 << 15,
        /*saturating_sequence_count=*/256, /*online_reductions=*/false, cuda::kMinSharedMemoryPerBlock);
  }

  Rewrites rewrites() const override { return {.late_queries = true}; }
  const KernelLibrary& kernels() const override { return *kernels_; }
  Formats formats() const override { return get_cuda_format; }

  Passes make_nn_passes() const override {
    Passes passes;
    passes.push_back(createIsolateGemms());
    passes.push_back(createConvertOperands());
    passes.push_back(createFusePositions());
    return passes;
  }

  Passes make_plan_passes() const override {
    Passes passes;
    passes.push_back(createFuseFeedForwards());
    if (operand_ == CudaOperand::kF16) passes.push_back(createInsertFiniteCheck());
    return passes;
  }

  Passes make_memory_passes() const override {
    Passes passes;
    passes.push_back(createCacheWeights());
    passes.push_back(createSetLaunchBounds());
    return passes;
  }

  SourceTemplate make_source_template(plan::ProgramOp program, std::size_t weight_bytes) const override {
    return make_cuda_template(program, weight_bytes);
  }
  Project project() const override { return get_gpu_project(); }
  Build build(const Sources& sources) const override { return get_gpu_build(sources); }

  // The simulator poisons and checks memory itself. On a GPU, compute-sanitizer does.
  bool has_observable_steps() const override { return false; }

  std::string format_run(const RunTotals& totals) const override {
    return fmt::format("{} launches and {:.2f} GFLOP, and moves {} of device memory", totals.steps,
                       totals.flops / 1e9, format_bytes(totals.bytes));
  }

  std::string format_workspace(plan::ProgramOp program) const override {
    return format_bytes(get_cuda_footprint(program).bytes());
  }

 private:
  CudaOperand operand_;
  std::unique_ptr<const KernelLibrary> kernels_;
};

class SimulatorTarget final : public GpuTarget {
 public:
  using GpuTarget::GpuTarget;

  Project project() const override { return get_simulator_project(); }
  Build build(const Sources& sources) const override { return get_simulator_build(sources); }
  bool is_simulated() const override { return true; }
};

template <class Kind>
void add_precisions(const char* name, Targets& targets) {
  targets.push_back(std::make_unique<Kind>(name, "f32", 1e-5, CudaOperand::kF32));
  targets.push_back(std::make_unique<Kind>(name, "f16", 3e-3, CudaOperand::kF16));
  targets.push_back(std::make_unique<Kind>(name, "bf16", 3e-2, CudaOperand::kBf16));
}

}  // namespace

void add_cuda_targets(Targets& targets) {
  add_precisions<GpuTarget>("cuda", targets);
  add_precisions<SimulatorTarget>("cuda-sim", targets);
}

}  // namespace diecast
