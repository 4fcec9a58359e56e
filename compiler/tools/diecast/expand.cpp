// `diecast expand`: prints the stack that a description expands to.
#include "compiler/config/schema.h"
#include "compiler/pipelines/job.h"
#include "compiler/tools/diecast/commands.h"

namespace diecast {

int run_expand_command(const Options& options) {
  fmt::print("{}\n", format_json(remove_defaults(get_description(options).stack.value)));
  return 0;
}

}  // namespace diecast
