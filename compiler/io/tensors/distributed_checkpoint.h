// Recognizes the per-rank shards of distributed training, which Diecast does not read.
#pragma once

#include <filesystem>

namespace diecast {

// Throws an InputError with the consolidation command if `path` is an FSDP or DeepSpeed ZeRO shard, a
// directory of shards, or the parent of such a directory.
void reject_distributed_checkpoint(const std::filesystem::path& path);

// For a file that was saved from one rank's state_dict, which no command consolidates.
inline constexpr const char* kFullStateDictHint =
    "save torch.distributed.checkpoint.state_dict.get_model_state_dict(model, "
    "options=StateDictOptions(full_state_dict=True)) instead";

}  // namespace diecast
