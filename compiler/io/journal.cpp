#include "compiler/io/journal.h"

#include <fcntl.h>
#include <llvm/Support/xxhash.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstring>

#include "compiler/io/bytes.h"
#include "compiler/support/input_error.h"

namespace diecast {
namespace {

constexpr std::string_view kJournalTitle =
    "Diecast's unfinished results. The same command goes on from them.\n";

struct RecordHeader {
  std::uint64_t key, size, seal;
};

// A record that was truncated, or zeroed by a power failure, does not match its checksum.
std::uint64_t get_seal(std::uint64_t key, std::string_view contents) {
  return llvm::xxh3_64bits(contents) ^ key;
}

}  // namespace

Journal::Journal(std::filesystem::path path) : path_(std::move(path)) {
  try {
    open();
    truncate_partial_record();
  } catch (...) {
    ::close(file_);
    throw;
  }
}

Journal::~Journal() {
  if (offsets_.empty()) ::unlink(path_.c_str());
  ::close(file_);
}

void Journal::open() {
  file_ = ::open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0666);
  if (file_ < 0)
    reject("{}: cannot be written ({}): check the directory", path_.string(), std::strerror(errno));
  if (::flock(file_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    reject("{}: another run is writing to it; wait for that one, or choose another --output", path_.string());
}

void Journal::truncate_partial_record() {
  const Bytes file(path_);
  const std::string title = file.first(kJournalTitle.size());
  if (!kJournalTitle.starts_with(title))
    reject("{}: Diecast keeps unfinished results under that name, and this is another file; move it away",
           path_.string());
  end_ = title.size();
  while (file.size() - end_ >= sizeof(RecordHeader)) {
    const auto header = file.number<RecordHeader>(end_);
    const std::uint64_t start = end_ + sizeof header;
    if (header.size > file.size() - start ||
        header.seal != get_seal(header.key, file.slice(start, header.size).text()))
      break;
    offsets_[header.key] = start;
    end_ = start + header.size;
  }
  std::filesystem::resize_file(path_, end_);
  append(kJournalTitle.substr(title.size()));
}

void Journal::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(file_, bytes.data(), bytes.size());
    if (written < 0)
      reject("{}: cannot be written ({}): free some disk space, and run the same command again",
             path_.string(), std::strerror(errno));
    bytes.remove_prefix(written);
    end_ += written;
  }
}

std::optional<std::uint64_t> Journal::find(std::uint64_t key) const {
  const auto found = offsets_.find(key);
  return found == offsets_.end() ? std::nullopt : std::optional(found->second);
}

std::uint64_t Journal::add(std::uint64_t key, std::string_view contents) {
  const RecordHeader header{key, contents.size(), get_seal(key, contents)};
  append({reinterpret_cast<const char*>(&header), sizeof header});
  append(contents);
  return offsets_[key] = end_ - contents.size();
}

void Journal::read(std::uint64_t offset, std::span<char> into) const {
  if (::pread(file_, into.data(), into.size(), static_cast<off_t>(offset)) != std::ssize(into))
    reject("{}: cannot be read back; run the same command again", path_.string());
}

}  // namespace diecast
