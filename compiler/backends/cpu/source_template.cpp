// The source template for runtime/cpu.
#include "compiler/backends/cpu/cpu.h"
#include "compiler/emit/text.h"

namespace diecast {

SourceTemplate make_cpu_template(plan::ProgramOp program, std::size_t weight_bytes) {
  const std::string name = program.getSymName().str();
  const int64_t shared = program.getSharedBytes();
  const int64_t scratch = program.getScratchBytes();
  SourceTemplate source_template;
  source_template.title = "the CPU";
  source_template.guarantees = fmt::format(
      R"(// The weights take {}, mapped from their file. A workspace takes {}, and {} more
// for each thread. Any number of threads may share the weights; each caller needs a workspace of its
// own. A run allocates nothing, and gives the same bits for any number of threads.
)",
      format_bytes(weight_bytes), format_bytes(shared), format_bytes(scratch));
  source_template.includes = "#include \"runtime/cpu/workspace.h\"\n";
  source_template.weights = "diecast::PackedWeights";
  source_template.workspace =
      fmt::format("diecast::PlannedWorkspace<diecast::Footprint{{{}, {}}}>", shared, scratch);
  source_template.aliases = "diecast::Threads";
  source_template.tensors = "Tensors are dense and row-major.";

  source_template.runtime = "diecast";
  source_template.opening = fmt::format(
      R"({1}#include "runtime/cpu/entry.h"
#include "runtime/cpu/targets.h"

// Highway compiles this file once for each instruction set, and run() picks the best.
#define HWY_TARGET_INCLUDE "{0}.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/kernels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace {0}::HWY_NAMESPACE {{

using namespace diecast;
using namespace diecast::HWY_NAMESPACE;

)",
      name, plan::get_target(program).getPrecision() == "f32" ? "#define DIECAST_F32_ONLY\n" : "");
  source_template.forward = "void forward(const void* packed, const Executor& executor";
  source_template.lambda = "[&]";
  source_template.step_template_argument = [](plan::StepOp) { return ""; };
  source_template.element_type = [](mlir::Type) { return ""; };
  source_template.between = fmt::format(R"(
}}  // namespace {0}::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace {0} {{

HWY_EXPORT(forward);

)",
                                        name);
  source_template.dispatch = {
      "diecast::Executor::run_with_threads(workspace, [&](const diecast::Executor& executor) {",
      fmt::format("HWY_DYNAMIC_DISPATCH(forward)(weights.data(), executor, inputs, outputs{});",
                  program.interface().dynamic_dims.empty() ? "" : ", counts"),
      "});", "return status;"};
  source_template.closing = "#endif\n";
  return source_template;
}

}  // namespace diecast
