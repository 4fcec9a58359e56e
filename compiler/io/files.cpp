#include "compiler/io/files.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "compiler/io/temporary_directory.h"
#include "compiler/support/input_error.h"

namespace diecast {
namespace {

namespace fs = std::filesystem;

void write_to(const fs::path& file, const fs::path& shown, const std::function<void(std::ostream&)>& write) {
  std::ofstream stream(file, std::ios::binary);
  if (stream) write(stream);
  if (stream.is_open()) stream.close();
  if (!stream) {
    reject("{}: cannot be written ({}): check the directory and its free space", shown.string(),
           std::strerror(errno));
  }
}

void check_access(const fs::path& needed, const fs::path& shown) {
  if (::access(needed.c_str(), W_OK) == 0) return;
  reject("{}: cannot be written ({}): choose a directory that exists and that you may write to",
         shown.string(), std::strerror(errno));
}

// Follows a symbolic link, so that the file behind it is replaced and the link stays.
fs::path get_target(const fs::path& path) {
  return fs::exists(path) ? fs::canonical(path) : fs::absolute(path);
}

}  // namespace

std::string read_text(const fs::path& path, std::size_t max_bytes) {
  std::ifstream stream(path, std::ios::binary);
  std::string text;
  // In chunks, because a pipe has no size.
  for (char partition[4096]; stream.read(partition, sizeof partition).gcount() > 0;) {
    text.append(partition, stream.gcount());
    if (text.size() > max_bytes) {
      reject("{}: is over {} bytes, too large for a file of its kind: check the path", path.string(),
             max_bytes);
    }
  }
  if (!stream.eof()) reject("{}: cannot be read ({}): check the path", path.string(), std::strerror(errno));
  return text;
}

void write_atomically(const fs::path& path, const std::function<void(std::ostream&)>& write) {
  check_writable(path);
  if (is_device_or_pipe(path)) return write_to(path, path, write);
  replace_atomically(path, [&](const fs::path& staged) { write_to(staged, path, write); });
}

void replace_atomically(const fs::path& path, const std::function<void(const fs::path&)>& write) {
  check_writable(path);
  // Renaming over /dev/null or a pipe would replace it.
  const bool is_stream = is_device_or_pipe(path);
  const fs::path target = is_stream ? path : get_target(path);
  const TemporaryDirectory staging(is_stream ? fs::temp_directory_path() : target.parent_path());
  write(staging / "partial");
  if (is_stream)
    return write_to(path, path,
                    [&](std::ostream& stream) { stream << std::ifstream(staging / "partial").rdbuf(); });
  std::error_code error;
  fs::rename(staging / "partial", target, error);
  if (error) reject("{}: cannot be written ({}): choose another path", path.string(), error.message());
}

void write_bytes(const fs::path& path, std::span<const std::byte> bytes) {
  write_atomically(path, [&](std::ostream& out) {
    out.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  });
}

void check_writable(const fs::path& path) {
  if (fs::is_directory(path)) reject("{}: cannot be written, being a directory: name a file", path.string());
  check_access(is_device_or_pipe(path) ? path : get_target(path).parent_path() / ".", path);
}

void check_writable_directory(const fs::path& directory) {
  fs::path existing = fs::absolute(directory);
  while (!fs::exists(existing)) existing = existing.parent_path();
  check_access(existing / ".", directory);
}

bool is_existing_directory(const fs::path& path) {
  std::error_code unresolved;
  return fs::is_directory(path, unresolved);
}

bool is_device_or_pipe(const fs::path& path) { return fs::is_other(path); }

std::string lower_extension(const fs::path& path) {
  std::string extension = path.extension();
  std::ranges::transform(extension, extension.begin(), [](unsigned char c) { return std::tolower(c); });
  return extension;
}

}  // namespace diecast
