#include "compiler/tools/diecast/hub_name.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/Regex.h>

#include "compiler/io/file_names.h"
#include "compiler/io/files.h"
#include "compiler/support/input_error.h"

namespace diecast {

void reject_hub_name(const std::filesystem::path& path) {
  static const llvm::Regex pattern(
      "^(([[:alnum:]_][[:alnum:]_.-]*)/[[:alnum:]_][[:alnum:]_.-]*)(@([[:graph:]]+))?$");
  llvm::SmallVector<llvm::StringRef> groups;
  if (!pattern.match(path.native(), &groups) || is_existing_directory(groups[2].str())) return;
  if (llvm::is_contained({".json", ".safetensors", ".pt", ".pth", ".bin", ".ckpt", ".npz"},
                         lower_extension(path)))
    return;
  reject(
      "{}: no such file or directory. Hub names need the Python package, whose `diecast` command downloads "
      "MODEL; or run `hf download {}{}` and pass the directory that it prints",
      path.string(), groups[1].str(), groups[4].empty() ? "" : " --revision " + quote_for_shell(groups[4]));
}

}  // namespace diecast
