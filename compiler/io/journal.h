// A crash-safe, append-only log of a long job's results.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>

namespace diecast {

class Journal {
 public:
  // Retains the file's complete records. Rejects a file that is not a journal, or is in use.
  explicit Journal(std::filesystem::path path);
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  // Removes the file if it has no record.
  ~Journal();

  // Both give the offset of the record's contents.
  std::optional<std::uint64_t> find(std::uint64_t key) const;
  std::uint64_t add(std::uint64_t key, std::string_view contents);

  void read(std::uint64_t offset, std::span<char> into) const;
  void clear() { offsets_.clear(); }

 private:
  void open();
  void truncate_partial_record();
  void append(std::string_view bytes);

  std::filesystem::path path_;
  int file_ = -1;
  std::uint64_t end_ = 0;
  std::unordered_map<std::uint64_t, std::uint64_t> offsets_;
};

}  // namespace diecast
