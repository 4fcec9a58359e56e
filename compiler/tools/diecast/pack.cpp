// `diecast pack`: writes the packed weights.
#include "compiler/host/output_directory.h"
#include "compiler/io/files.h"
#include "compiler/pipelines/job.h"
#include "compiler/tools/diecast/commands.h"

namespace diecast {

int run_pack_command(const Options& options) {
  check_writable(options.output);
  const Compilation compilation = get_compilation(options);
  write_weights(options.output, compilation.packer.pack(get_weights(options, compilation)).bytes());
  return 0;
}

}  // namespace diecast
