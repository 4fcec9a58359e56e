#include "compiler/host/compilation.h"

#include "compiler/backends/pipeline.h"
#include "compiler/frontend/stack.h"
#include "compiler/host/build.h"

namespace diecast {

namespace {

constexpr int64_t kGuardBytes = 256;
constexpr int64_t kMaxWorkspaceBytes = int64_t{1} << 40;

mlir::OwningOpRef<mlir::ModuleOp> build_plan(mlir::ModuleOp model, const Target& target, bool checked) {
  mlir::OwningOpRef plan = model.clone();
  run_passes(*plan, target, {.guard_bytes = checked ? kGuardBytes : 0});
  return plan;
}

void append_steps(mlir::Block& block, const DynamicDims& dynamic_dims, std::vector<plan::StepOp>& steps) {
  for (mlir::Operation& op : block) {
    if (auto step = mlir::dyn_cast<plan::StepOp>(op)) steps.push_back(step);
    if (auto loop = mlir::dyn_cast<plan::LoopOp>(op)) {
      for (int64_t round = 0; round < dynamic_dims.resolve(loop.getAxis()); ++round)
        append_steps(*loop.getBody(), dynamic_dims, steps);
    }
  }
}

}  // namespace

Compilation::Compilation(Description given, const Target& target, bool checked)
    : description(std::move(given)),
      target(target),
      context(make_context()),
      model(lower_stack(*context, description.stack.root())),
      plan(build_plan(*model, target, checked)),
      interface(program().interface()),
      packer(*model, *plan, target.formats()),
      preprocessing(get_preprocessing(description.stack.root())),
      sources(emit({program(), packer, target.name, target.precision,
                    target.make_source_template(program(), packer.layout().data_bytes), target.project(),
                    preprocessing, description.stack.value.value("labels", std::vector<std::string>())})) {
  if (program().getSharedBytes() > kMaxWorkspaceBytes) {
    reject("{}: the workspace would exceed the limit of 1 TiB; lower a dimension or its bound",
           description.given.file);
  }
}

std::filesystem::path Compilation::library() const {
  Build build = target.build(sources);
  build.compiler.flags += extra_flags;
  return build_cached(build);
}

std::vector<plan::StepOp> list_executed_steps(plan::ProgramOp program, const DynamicDims& dynamic_dims) {
  std::vector<plan::StepOp> steps;
  append_steps(*program.getBody(), dynamic_dims, steps);
  return steps;
}

}  // namespace diecast
