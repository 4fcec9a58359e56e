// Directories for unfinished files, which are removed eventually however the process ends.
#pragma once

#include <filesystem>

namespace diecast {

// A directory that lasts as long as this object. The first that a process creates in a parent directory
// also removes those that killed processes have left there.
class TemporaryDirectory {
 public:
  explicit TemporaryDirectory(const std::filesystem::path& parent = std::filesystem::temp_directory_path());
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
  int lock_ = -1;  // tells other processes that the directory is in use
};

// From now on, Ctrl-C and other requests to stop first remove this process's temporary directories.
void remove_temporary_directories_on_signals();

}  // namespace diecast
