#include "compiler/io/tensors/distributed_checkpoint.h"

#include <algorithm>
#include <set>

#include "compiler/io/file_names.h"
#include "compiler/io/files.h"
#include "compiler/support/input_error.h"

namespace diecast {
namespace {

namespace fs = std::filesystem;

// Empty if `directory` cannot be listed.
std::set<fs::path> list_sorted_entries(const fs::path& directory) {
  std::error_code ignored;
  return {fs::directory_iterator(directory, ignored), {}};
}

bool is_dcp_shard(const fs::path& file) {
  return file.extension() == ".distcp" || file.filename() == ".metadata";
}

// mp_rank_00_model_states.pt, of ZeRO stages 1 and 2, is not a shard: it has the entire model.
bool is_zero_shard(const fs::path& file) {
  const std::string name = file.filename();
  return name.contains("zero_pp_rank_") && name.ends_with("_states.pt");
}

// `path` is the user's argument.
void reject_shard_file(const fs::path& path, const fs::path& file) {
  const fs::path directory = fs::absolute(file).lexically_normal().parent_path();
  if (is_dcp_shard(file)) {
    reject(
        "{}: is a sharded FSDP checkpoint (torch.distributed.checkpoint); consolidate it with `python -m "
        "torch.distributed.checkpoint.format_utils dcp_to_torch {} consolidated.pt`, and add --weights "
        "consolidated.pt",
        path.string(), quote_for_shell(directory.native()));
  }
  if (is_zero_shard(file)) {
    // DeepSpeed copies the script into the parent of each tag's directory.
    reject(
        "{}: is a sharded DeepSpeed ZeRO checkpoint; consolidate it with `python {} {} consolidated --tag "
        "{}`, "
        "and add --weights consolidated",
        path.string(), quote_for_shell((directory.parent_path() / "zero_to_fp32.py").native()),
        quote_for_shell(directory.parent_path().native()), quote_for_shell(directory.filename().native()));
  }
}

}  // namespace

void reject_distributed_checkpoint(const fs::path& path) {
  if (!is_existing_directory(path)) return reject_shard_file(path, path);
  std::vector<fs::path> directories = {path};
  std::error_code absent;
  if (fs::is_regular_file(path / "latest", absent)) {  // DeepSpeed's newest tag
    const std::string tag = read_text(path / "latest", 4096);
    directories.push_back(path / tag.substr(0, tag.find_first_of("\r\n")));
  }
  for (const fs::path& entry : list_sorted_entries(path)) {
    // Accelerate saves the optimizer's shards in a directory beside the model's.
    if (!entry.filename().native().starts_with("optimizer")) directories.push_back(entry);
  }
  for (const fs::path& directory : directories) {
    for (const fs::path& file : list_sorted_entries(directory)) {
      if (file.filename() != ".metadata") reject_shard_file(path, file);
    }
  }
}

}  // namespace diecast
