// A description that is being read from a checkpoint's tensors.
#pragma once

#include "compiler/checkpoint/checkpoint.h"
#include "compiler/config/document.h"

namespace diecast {

struct ImportedConfig {
  std::filesystem::path path;
  Checkpoint checkpoint;
  Json keys = {};
  std::string heading = {}, notes = {};

  bool has(const std::string& name) const { return !name.empty() && find_key(checkpoint.tensors, name); }
  // A negative axis counts from the end.
  std::int64_t size(const std::string& name, int axis) const;
  std::int64_t count_blocks(const std::string& pattern, std::int64_t first = 0) const;

  void note(std::string_view key, std::string_view hint);
  // Leaves the key null, for the user to fill in.
  void unknown(const char* key, std::string_view hint);

  std::string text() const;
};

namespace rosettafold {
// False if the checkpoint holds none of RoseTTAFold's networks.
bool infer_rosettafold_config(ImportedConfig& imported);
}  // namespace rosettafold

}  // namespace diecast
