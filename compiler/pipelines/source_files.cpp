#include "compiler/pipelines/source_files.h"

#include <llvm/Support/FileSystem.h>

#include "compiler/support/input_error.h"

namespace diecast {

namespace fs = std::filesystem;

SourceFiles::SourceFiles(const Options& options, const fs::path& checkpoint,
                         std::span<const std::string> input_files) {
  const auto add_file = [&](const fs::path& path) {
    if (llvm::sys::fs::UniqueID id; !llvm::sys::fs::getUniqueID(path.native(), id)) file_ids_.insert(id);
  };
  std::ranges::for_each(input_files, add_file);
  std::ranges::for_each(options.inputs, add_file);
  add_file(checkpoint);
  for (const fs::path& given : {options.model, options.weights}) {
    std::ranges::for_each(std::array{given, given / "model.safetensors", given / "adapter_model.safetensors"},
                          add_file);
  }
}

void SourceFiles::reject_as_output(const fs::path& output) const {
  llvm::sys::fs::UniqueID id;
  if (llvm::sys::fs::getUniqueID(output.native(), id) || !file_ids_.contains(id) || fs::is_other(output))
    return;
  reject("{}: is an input of this run; choose another output path", output.string());
}

}  // namespace diecast
