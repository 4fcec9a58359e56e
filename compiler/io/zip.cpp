#include "compiler/io/zip.h"

#include <zip.h>

#include <ctime>
#include <deque>
#include <mutex>
#include <utility>

#include "compiler/io/files.h"
#include "compiler/support/input_error.h"
#include "compiler/support/owned.h"

namespace diecast {
namespace {

constexpr std::uint64_t kBestDeflateRatio = 1032;

struct Archive {
  std::string name;
  Owned<zip_t, zip_discard> zip;
  std::mutex mutex;  // libzip shares one file position among the members
};

// Keeps its stream open between reads, because a compressed member cannot seek.
class Member {
 public:
  Member(std::shared_ptr<Archive> archive, const zip_stat_t& about)
      : archive_(std::move(archive)), about_(about) {}
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;
  ~Member() {
    const std::lock_guard lock(archive_->mutex);
    stream_.reset();
  }

  void read(std::uint64_t offset, std::span<char> into) {
    const std::lock_guard lock(archive_->mutex);
    seek(offset);
    next(into);
    if (position_ < about_.size) return;
    // libzip compares checksums on a read past the end. PyTorch can be told to leave them zero.
    char past = 0;
    check(about_.crc == 0 || zip_fread(stream_.get(), &past, 1) == 0);
    stream_.reset();
  }

 private:
  void seek(std::uint64_t offset) {
    if (!stream_ || offset < position_) {
      stream_.reset(zip_fopen_index(archive_->zip.get(), about_.index, 0));
      position_ = 0;
      check(stream_ != nullptr);
    }
    if (about_.comp_method == ZIP_CM_STORE && offset != position_) {
      check(zip_fseek(stream_.get(), static_cast<zip_int64_t>(offset), SEEK_SET) == 0);
      position_ = offset;
    }
    for (char skipped[4096]; position_ < offset;) {
      next({skipped, std::min<std::size_t>(sizeof skipped, offset - position_)});
    }
  }

  void next(std::span<char> into) {
    check(zip_fread(stream_.get(), into.data(), into.size()) == std::ssize(into));
    position_ += into.size();
  }

  void check(bool fine) {
    if (fine) return;
    const std::string why = stream_ ? zip_file_strerror(stream_.get()) : zip_strerror(archive_->zip.get());
    stream_.reset();
    reject("{}: its member '{}' is corrupt ({}): download or save it again", archive_->name, about_.name,
           why);
  }

  std::shared_ptr<Archive> archive_;
  zip_stat_t about_;
  Owned<zip_file_t, zip_fclose> stream_;
  std::uint64_t position_ = 0;
};

// Feeds a member to libzip, which calls serve().
struct Feed {
  Bytes bytes;
  std::exception_ptr* failure;
  std::uint64_t position = 0;

  static zip_int64_t serve(void* self, void* data, zip_uint64_t capacity, zip_source_cmd_t command) {
    Feed& feed = *static_cast<Feed*>(self);
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_READABLE;
      case ZIP_SOURCE_OPEN: feed.position = 0; return 0;
      case ZIP_SOURCE_READ:
        return feed.read({static_cast<char*>(data), std::min(capacity, feed.bytes.size() - feed.position)});
      case ZIP_SOURCE_STAT: return feed.describe(*static_cast<zip_stat_t*>(data));
      default: return 0;
    }
  }

  // An exception must not pass through libzip.
  zip_int64_t read(std::span<char> into) try {
    bytes.read(std::exchange(position, position + into.size()), into);
    return std::ssize(into);
  } catch (...) {
    *failure = std::current_exception();
    return -1;
  }

  zip_int64_t describe(zip_stat_t& about) const {
    std::tm start_of_1980{};  // in the local time that a zip holds
    start_of_1980.tm_year = 80;
    start_of_1980.tm_mday = 1;
    start_of_1980.tm_isdst = -1;
    about.mtime = std::mktime(&start_of_1980);
    about.size = bytes.size();
    about.valid |= ZIP_STAT_SIZE | ZIP_STAT_MTIME;
    return sizeof about;
  }
};

}  // namespace

ZipMembers read_zip(const Bytes& file) {
  const auto archive = std::make_shared<Archive>();
  int error = 0;
  archive->name = file.name();
  archive->zip.reset(zip_open(file.name().c_str(), ZIP_RDONLY, &error));
  if (error == ZIP_ER_NOZIP) reject_truncated(file.name());  // the directory is at the end
  if (!archive->zip) reject("{}: its zip directory is corrupt: download or save it again", file.name());

  ZipMembers members;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive->zip.get(), 0); ++index) {
    zip_stat_t about{};
    if (zip_stat_index(archive->zip.get(), index, 0, &about) != 0 ||
        about.size / (about.comp_method == ZIP_CM_STORE ? 1 : kBestDeflateRatio) > file.size()) {
      reject("{}: its zip directory is corrupt: download or save it again", file.name());
    }
    const auto member = std::make_shared<Member>(archive, about);
    members.try_emplace(about.name, file.name(), about.size, std::bind_front(&Member::read, member));
  }
  return members;
}

void write_zip(const std::filesystem::path& path, const ZipMembers& members) {
  replace_atomically(path, [&](const std::filesystem::path& staged) {
    std::exception_ptr failure;
    std::deque<Feed> feeds;
    Owned<zip_t, zip_discard> zip(zip_open(staged.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr));
    const auto check = [&](bool fine) {
      if (failure) std::rethrow_exception(failure);
      if (!fine)
        reject("{}: cannot be written ({}): check the directory and its free space", path.string(),
               zip ? zip_strerror(zip.get()) : "out of memory");
    };
    check(zip != nullptr);
    for (const auto& [name, bytes] : members) {
      zip_source_t* const source =
          zip_source_function(zip.get(), Feed::serve, &feeds.emplace_back(bytes, &failure));
      const zip_int64_t index = zip_file_add(zip.get(), name.c_str(), source, 0);
      check(index >= 0 && zip_set_file_compression(zip.get(), index, ZIP_CM_STORE, 0) == 0);
    }
    check(zip_close(zip.get()) == 0);
    std::ignore = zip.release();  // closing has freed it
  });
}

}  // namespace diecast
