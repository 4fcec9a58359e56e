// `diecast compile`: writes generated source, and packed weights if there are any.
#include "compiler/host/output_directory.h"
#include "compiler/io/files.h"
#include "compiler/pipelines/job.h"
#include "compiler/tools/diecast/commands.h"

namespace diecast {

int run_compile_command(const Options& options) {
  check_writable_directory(options.output);
  const Compilation compilation = get_compilation(options);
  const bool packs = has_weights(options, compilation);
  const Mapping weights = packs ? compilation.packer.pack(get_weights(options, compilation)) : Mapping();
  write_sources(options.output, compilation.sources, weights.bytes());
  fmt::print("Wrote {} and its source{}\n", (options.output / (compilation.sources.name + ".h")).string(),
             packs ? ", with " + compilation.sources.weights_file() : ". `diecast pack` makes its weights.");
  return 0;
}

}  // namespace diecast
