#include "compiler/io/bytes.h"

#include <fcntl.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <cstring>

#include "compiler/support/input_error.h"

namespace diecast {
namespace {

static_assert(std::endian::native == std::endian::little, "the readers take file order as memory order");

// Reads with pread, since the pages of a mapping would stay resident and count against the process.
class File {
 public:
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  explicit File(const std::filesystem::path& path)
      : name_(path), descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (descriptor_ < 0) reject("{}: cannot be opened ({}): check the path", name_, std::strerror(errno));
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { ::close(descriptor_); }

  void read(std::uint64_t offset, std::span<char> into) const {
    while (!into.empty()) {
      const ssize_t actual = ::pread(descriptor_, into.data(), into.size(), static_cast<off_t>(offset));
      if (actual < 0) reject("{}: cannot be read ({})", name_, std::strerror(errno));
      if (actual == 0) reject_truncated(name_);
      offset += actual;
      into = into.subspan(actual);
    }
  }

 private:
  std::string name_;
  int descriptor_;
};

}  // namespace

void reject_truncated(const std::string& name) {
  reject("{}: the file is truncated, as after an incomplete download: download or copy it again", name);
}

Bytes::Bytes(const std::filesystem::path& path) {
  const auto file = std::make_shared<File>(path);
  std::error_code error;
  size_ = std::filesystem::file_size(path, error);
  if (error) reject("{}: is a directory, a pipe or a device: name a regular file", path.string());
  source_ = std::make_shared<Source>(Source{path, std::bind_front(&File::read, file)});
}

Bytes::Bytes(std::string name, std::uint64_t size, Fetch fetch)
    : source_(std::make_shared<Source>(Source{std::move(name), std::move(fetch)})), size_(size) {}

void Bytes::require(std::uint64_t offset, std::uint64_t size) const {
  if (offset > size_ || size > size_ - offset) reject_truncated(name());
}

Bytes Bytes::viewing(std::span<const std::byte> memory) {
  const auto fetch = [=](std::uint64_t offset, std::span<char> into) {
    std::ranges::copy(memory.subspan(offset, into.size()), std::as_writable_bytes(into).begin());
  };
  return {"", memory.size(), fetch};
}

Bytes Bytes::of_rows(std::uint64_t count, std::uint64_t row_bytes, FetchRow fetch) {
  const auto fetch_across = [=, fetch = std::move(fetch)](std::uint64_t offset, std::span<char> into) {
    while (!into.empty()) {
      const std::size_t size = std::min<std::uint64_t>(into.size(), row_bytes - offset % row_bytes);
      fetch(offset / row_bytes, offset % row_bytes, into.first(size));
      offset += size;
      into = into.subspan(size);
    }
  };
  return {"", count * row_bytes, fetch_across};
}

Bytes operator+(std::string start, const Bytes& rest) {
  const std::uint64_t length = start.size();
  const auto fetch = [=, start = std::move(start)](std::uint64_t offset, std::span<char> into) {
    const std::size_t copied = offset < length ? start.copy(into.data(), into.size(), offset) : 0;
    if (copied < into.size()) rest.read(offset + copied - length, into.subspan(copied));
  };
  return {rest.name(), length + rest.size(), fetch};
}

std::ostream& operator<<(std::ostream& stream, const Bytes& bytes) {
  constexpr std::uint64_t kChunkBytes = 1 << 18;
  for (std::uint64_t at = 0; at < bytes.size() && stream; at += kChunkBytes)
    stream << bytes.from(at).first(kChunkBytes);
  return stream;
}

Bytes Bytes::slice(std::uint64_t offset, std::uint64_t size) const {
  require(offset, size);
  Bytes part = *this;
  part.start_ += offset;
  part.size_ = size;
  return part;
}

void Bytes::read(std::uint64_t offset, std::span<char> into) const {
  require(offset, into.size());
  source_->fetch(start_ + offset, into);
}

std::string Bytes::text() const {
  std::string all(size_, '\0');
  read(0, all);
  return all;
}

}  // namespace diecast
