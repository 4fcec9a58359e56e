// The source template for runtime/cuda.
#include "compiler/backends/cuda/cuda.h"
#include "compiler/emit/text.h"

namespace diecast {

namespace {

std::string format_launch_config(plan::StepOp step) {
  const cuda::LaunchConfig config = get_launch_config(step);
  std::vector<std::string> fields;
  if (config.temporary > 0) fields.push_back(fmt::format(".temporary = {}", config.temporary));
  if (config.scratch > config.temporary) fields.push_back(fmt::format(".scratch = {}", config.scratch));
  if (config.cached > 0) fields.push_back(fmt::format(".cached = {}", config.cached));
  if (config.blocks > 1) fields.push_back(fmt::format(".blocks = {}", config.blocks));
  if (config.threads != cuda::kThreads) fields.push_back(fmt::format(".threads = {}", config.threads));
  if (config.warp_rows != cuda::kTile) fields.push_back(fmt::format(".warp_rows = {}", config.warp_rows));
  if (config.phases > 1) fields.push_back(fmt::format(".phases = {}", config.phases));
  if (config.workspace > 0) fields.push_back(fmt::format(".workspace = {}", config.workspace));
  return fields.empty() ? "" : fmt::format("<LaunchConfig{{{}}}>", fmt::join(fields, ", "));
}

}  // namespace

cuda::LaunchConfig get_launch_config(plan::StepOp step) {
  return {.temporary = static_cast<std::size_t>(step.getTemporary()),
          .scratch = static_cast<std::size_t>(step.getScratchBytes()),
          .cached = static_cast<std::size_t>(step.getCachedBytes()),
          .blocks = static_cast<int>(step.getMinResidentBlocks()),
          .threads = step.getThreads() > 0 ? static_cast<int>(step.getThreads()) : cuda::kThreads,
          .warp_rows = step.getWarpRows() > 0 ? static_cast<int>(step.getWarpRows()) : cuda::kTile,
          .phases = static_cast<int>(step.getPhases()),
          .workspace = static_cast<std::size_t>(step.getWorkspaceBytes())};
}

cuda::Footprint get_cuda_footprint(plan::ProgramOp program) {
  cuda::Footprint footprint{static_cast<std::size_t>(program.getSharedBytes())};
  program.walk([&](plan::StepOp step) {
    const cuda::LaunchConfig config = get_launch_config(step);
    std::size_t sequences = 1;
    for (const nn::AxisAttr axis : step.getSequences()) sequences *= axis.getSize();
    footprint.steps = std::max({footprint.steps, sequences * config.workspace,
                                config.spills() ? config.scratch * cuda::kSpillingBlocks : 0});
    if (step.is_self_launching()) footprint.library = cuda::kLibraryBytes;
  });
  return footprint;
}

SourceTemplate make_cuda_template(plan::ProgramOp program, std::size_t weight_bytes) {
  const cuda::Footprint footprint = get_cuda_footprint(program);
  SourceTemplate source_template;
  source_template.title = "CUDA";
  source_template.synchronization = "//   if (status.ok()) status = workspace.wait(stream);\n";
  source_template.guarantees = fmt::format(
      R"(// The weights take {} of device memory, and a workspace {}. Any number of streams may share
// the weights; each needs a workspace of its own. A run only enqueues on its stream: it neither
// allocates nor waits, and Graph::capture() can record it.
)",
      format_bytes(weight_bytes), format_bytes(footprint.bytes()));
  if (!program.getOps<plan::CheckFiniteOp>().empty())
    source_template.guarantees +=
        "// If a value overflows f16, outputs are not finite, and workspace.wait() reports it.\n";
  source_template.includes =
      "#include \"runtime/cuda/graph.h\"\n#include \"runtime/cuda/weights.h\"\n#include "
      "\"runtime/cuda/workspace.h\"\n";
  source_template.weights = "diecast::cuda::DeviceWeights";
  source_template.workspace =
      fmt::format("diecast::cuda::PlannedWorkspace<diecast::cuda::Footprint{{{}, {}, {}}}>",
                  footprint.buffers, footprint.steps, footprint.library);
  source_template.aliases = "diecast::cuda::Graph";
  source_template.tensors =
      "Tensors are on the workspace's device, aligned to 16 bytes, dense and row-major.";
  source_template.last_parameter = {"cudaStream_t", "stream"};

  source_template.runtime = "diecast::cuda";
  source_template.opening = fmt::format(R"(#include "runtime/cuda/entry.h"
#include "runtime/cuda/kernels.h"

namespace {} {{

using namespace diecast;
using namespace diecast::cuda;

)",
                                        program.getSymName().str());
  source_template.forward = "void forward(const void* packed, KernelLauncher& executor";
  source_template.holds_weights_by_pointer = true;
  source_template.lambda = "[=] __device__";
  source_template.step_template_argument = format_launch_config;
  source_template.element_type = [](mlir::Type element) {
    return element.isF16() || element.isBF16() ? get_cuda_element_name(element) : "";
  };
  source_template.between = "\n";
  source_template.dispatch = {"KernelLauncher executor(workspace, stream);",
                              fmt::format("forward(weights.data(), executor, inputs, outputs{});",
                                          program.interface().dynamic_dims.empty() ? "" : ", counts"),
                              "return executor.status();"};
  return source_template;
}

}  // namespace diecast
