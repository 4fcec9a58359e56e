// `--emit`: prints the IR after a stage.
#include "compiler/backends/pipeline.h"
#include "compiler/frontend/stack.h"
#include "compiler/pipelines/job.h"
#include "compiler/tools/diecast/commands.h"

namespace diecast {

std::vector<std::string> get_stage_names() {
  std::vector<std::string> names = get_pass_names();
  names.insert(names.begin(), "frontend");
  names.emplace_back("schedule");
  return names;
}

int run_emit_command(const Options& options) {
  const Target& target = get_target(options);
  const auto context = make_context();
  mlir::OwningOpRef model = lower_stack(*context, get_description(options).stack.root());
  // The schedule is the work of three passes.
  const std::string last_pass = options.stage == "schedule" ? "lower-steps" : options.stage;
  if (last_pass != "frontend") run_passes(*model, target, {.last_pass = last_pass});
  std::string text;
  llvm::raw_string_ostream stream(text);
  model->print(stream);
  fmt::print("{}", text);
  return 0;
}

}  // namespace diecast
