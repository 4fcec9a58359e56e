// Zip archives, which hold both PyTorch checkpoints and .npz files.
#pragma once

#include <map>
#include <string>

#include "compiler/io/bytes.h"

namespace diecast {

using ZipMembers = std::map<std::string, Bytes>;

// A member that is read from start to end has its checksum checked.
ZipMembers read_zip(const Bytes& file);

// Without compression and without the time of day, so that the same members give the same file.
void write_zip(const std::filesystem::path& path, const ZipMembers& members);

}  // namespace diecast
