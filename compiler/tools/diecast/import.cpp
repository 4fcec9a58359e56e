// `diecast import`: prints a description of a model directory or a checkpoint.
#include "compiler/importers/import.h"

#include "compiler/pipelines/job.h"
#include "compiler/tools/diecast/commands.h"

namespace diecast {

int run_import_command(const Options& options) {
  fmt::print("{}\n", import_model(options.model, options.weights_prefix));
  return 0;
}

}  // namespace diecast
