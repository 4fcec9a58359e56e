// `diecast build`: builds a shared library for this machine.
#include "compiler/host/build.h"

#include "compiler/host/output_directory.h"
#include "compiler/pipelines/job.h"
#include "compiler/tools/diecast/commands.h"

namespace diecast {

int run_build_command(const Options& options) {
  const Target& target = get_target(options);
  std::optional<Sources> sources = read_sources(options.model, target.project().source_suffix);
  if (!sources) sources = get_compilation(options).sources;
  fmt::print("{}\n", format_json({{"library", build_cached(target.build(*sources))},
                                  {"entry", sources->name + "_c_api"}}));
  return 0;
}

}  // namespace diecast
