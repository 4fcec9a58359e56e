#include "compiler/backends/cpu/cpu.h"

#include <filesystem>

#include "compiler/emit/text.h"
#include "compiler/support/embedded.h"

namespace diecast {

namespace {

// Empty for a pickled model whose runtime has no highway_config.h.
std::optional<Sources> get_precompiled_header(const Sources& model) {
  constexpr const char *kHeader = "runtime/cpu/precompiled.h", *kConfig = "runtime/cpu/highway_config.h";
  if (!model.files.contains(kConfig)) return std::nullopt;
  return Sources{
      "precompiled",
      kHeader,
      {{kHeader, std::string(get_embedded_files().at(kHeader))}, {kConfig, model.files.at(kConfig)}}};
}

class CpuTarget final : public Target {
 public:
  CpuTarget(const char* precision, double tolerance, Operand matrices)
      : Target("cpu", precision, tolerance), matrices_(matrices), kernels_(get_cpu_kernels(matrices)) {}

  plan::TargetAttr get_attribute(mlir::MLIRContext* context) const override {
    return plan::TargetAttr::get(
        context, "cpu", precision, /*max_small_gemm_size=*/1 << 18, /*saturating_row_count=*/1536,
        /*saturating_sequence_count=*/8, /*online_reductions=*/true, /*shared_memory_bytes=*/0);
  }

  Rewrites rewrites() const override { return {.widens_sensitive_linears = matrices_ == Operand::kInt8}; }
  const KernelLibrary& kernels() const override { return *kernels_; }
  Formats formats() const override { return get_cpu_format; }
  SourceTemplate make_source_template(plan::ProgramOp program, std::size_t weight_bytes) const override {
    return make_cpu_template(program, weight_bytes);
  }

  Project project() const override {
    const std::string_view settings = get_embedded_files().at("cmake/cpu_library.cmake");
    return {.source_suffix = ".cpp",
            .start = kHostProject,
            .settings = replace_all(settings, "${DIECAST_CPU_FLAGS}", DIECAST_CPU_FLAGS)};
  }

  Build build(const Sources& sources) const override {
    // A package bundles Highway's headers there. Otherwise the compiler uses the system's.
    const auto headers =
        std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../share/diecast/include";
    return {.sources = sources,
            .compiler = get_host_compiler("-DHWY_COMPILE_ONLY_STATIC -fopenmp -shared"),
            .inputs = {"-isystem" + headers.string(), "-iquote", ".", sources.main_file},
            .precompiled_header = get_precompiled_header(sources),
            .dependencies = "a C++20 compiler with OpenMP, and Highway (libhwy-dev)"};
  }

  bool has_observable_steps() const override { return true; }

  std::string format_run(const RunTotals& totals) const override {
    return fmt::format("{} steps and {:.2f} GFLOP, and touches {} outside the threads' scratch", totals.steps,
                       totals.flops / 1e9, format_bytes(totals.bytes));
  }

  std::string format_workspace(plan::ProgramOp program) const override {
    return fmt::format("{}, and {} for each thread", format_bytes(program.getSharedBytes()),
                       format_bytes(program.getScratchBytes()));
  }

 private:
  Operand matrices_;
  std::unique_ptr<const KernelLibrary> kernels_;
};

}  // namespace

void add_cpu_targets(Targets& targets) {
  targets.push_back(std::make_unique<CpuTarget>("f32", 1e-5, Operand::kF32));
  targets.push_back(std::make_unique<CpuTarget>("bf16", 3e-2, Operand::kBf16));
  targets.push_back(std::make_unique<CpuTarget>("int16", 3e-3, Operand::kInt16));
  targets.push_back(std::make_unique<CpuTarget>("int8", 1e-1, Operand::kInt8));
}

}  // namespace diecast
