// A range of a file, or of a member of an archive, that is read only on demand.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <ostream>
#include <span>
#include <string>

namespace diecast {

// Cheap to copy, and safe to read on several threads. A range past the end is rejected as a truncated file,
// so parsers need no additional bounds checks.
class Bytes {
 public:
  using Fetch = std::function<void(std::uint64_t offset, std::span<char> into)>;

  explicit Bytes(const std::filesystem::path& path);
  Bytes(std::string name, std::uint64_t size, Fetch fetch);

  // A non-owning view; the memory must outlive it.
  static Bytes viewing(std::span<const std::byte> memory);
  // A virtual range of `count` equally sized rows. fetch(row, offset in the row, into) reads from one row.
  using FetchRow = std::function<void(std::uint64_t row, std::uint64_t offset, std::span<char> into)>;
  static Bytes of_rows(std::uint64_t count, std::uint64_t row_bytes, FetchRow fetch);
  // Concatenates the ranges.
  friend Bytes operator+(std::string start, const Bytes& rest);
  // Writes in chunks.
  friend std::ostream& operator<<(std::ostream& stream, const Bytes& bytes);

  const std::string& name() const { return source_->name; }
  std::uint64_t size() const { return size_; }

  Bytes slice(std::uint64_t offset, std::uint64_t size) const;
  Bytes from(std::uint64_t offset) const { return slice(offset, size_ - std::min(offset, size_)); }

  void read(std::uint64_t offset, std::span<char> into) const;
  std::string text() const;
  std::string first(std::uint64_t max) const { return slice(0, std::min(max, size_)).text(); }

  template <class T>
  T number(std::uint64_t offset) const {
    T value{};
    read(offset, {reinterpret_cast<char*>(&value), sizeof value});
    return value;
  }

 private:
  struct Source {
    std::string name;
    Fetch fetch;
  };

  void require(std::uint64_t offset, std::uint64_t size) const;

  std::shared_ptr<const Source> source_;
  std::uint64_t start_ = 0, size_ = 0;
};

[[noreturn]] void reject_truncated(const std::string& name);

}  // namespace diecast
