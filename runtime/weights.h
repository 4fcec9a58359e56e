// Packed weights: a safetensors file whose data section is the generated `Packed` struct.
#ifndef DIECAST_WEIGHTS_H
#define DIECAST_WEIGHTS_H

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "mapping.h"
#include "status.h"

namespace DIECAST_NAMESPACE {

// What the generated source expects of its weights file.
struct Layout {
  std::uint64_t fingerprint;
  std::size_t header_bytes;  // the data starts here
  std::size_t data_bytes;
};

// The header starts with these fields, each followed by 16 hex digits, so no JSON parser is needed.
inline constexpr std::string_view kFingerprintField = R"({"__metadata__":{"diecast_layout":")";
inline constexpr std::string_view kChecksumField = R"(","checksum":")";
inline constexpr std::size_t kFingerprintAt = 8 + kFingerprintField.size();
inline constexpr std::size_t kChecksumAt = kFingerprintAt + 16 + kChecksumField.size();
// The checksum covers the file from here on, which is a multiple of 64 bytes.
inline constexpr std::size_t kCheckedFrom = 128;

std::uint64_t checksum(std::span<const std::byte> bytes);

enum class Check {
  kContents,    // reads every byte once
  kHeaderOnly,  // for a file that the host trusts
};

// A Status holds a string literal, so it cannot quote the path.
inline const char* describe_open_error(int error) {
  if (error == ENOENT) return "cannot open the weights file: No such file or directory";
  if (error == EACCES) return "cannot open the weights file: Permission denied";
  return "cannot open the weights file";
}

// Immutable once loaded, so any number of threads may share it. A failed load changes nothing.
template <Layout kLayout>
class PackedWeights {
 public:
  // Maps the file. Replace a loaded file by renaming a new one over it, never by writing into it.
  Status load(const char* path, Check check = Check::kContents) {
    const int file = ::open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return {Code::kCannotRead, describe_open_error(errno)};
    struct stat info{};
    const bool regular = ::fstat(file, &info) == 0 && S_ISREG(info.st_mode);
    Mapping mapping(regular ? info.st_size : 0, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file);
    ::close(file);
    if (!regular || (info.st_size > 0 && mapping.bytes().empty())) {
      return {Code::kCannotRead, "cannot map the weights file: path must name a regular file"};
    }
    const Status status = view(mapping.bytes(), check);
    if (status.ok()) mapping_ = std::move(mapping);
    return status;
  }

  // Uses a weights file's bytes in place. They must be 64-byte aligned and outlive this object.
  Status view(std::span<const std::byte> file, Check check = Check::kContents) {
    const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
    const auto hex_at = [&](std::size_t at) {
      std::uint64_t value = 0;
      std::from_chars(text.data() + at, text.data() + at + 16, value, 16);
      return value;
    };
    const auto reject = [](const char* message) { return Status{Code::kBadWeights, message}; };
    constexpr const char* kTruncated = "the weights file is truncated: copy or pack it again";
    constexpr const char* kCorrupt = "the weights file is corrupt: copy or pack it again";

    if (file.size() < kCheckedFrom) return reject(kTruncated);
    if (!text.substr(8).starts_with(kFingerprintField)) {
      return reject(
          "the file is not packed weights, or its header is corrupt: create it with `diecast pack`");
    }
    if (hex_at(kFingerprintAt) != kLayout.fingerprint) {
      return reject("the weights were packed for another model, precision or release: pack them again");
    }
    if (file.size() < kLayout.header_bytes + kLayout.data_bytes) return reject(kTruncated);
    std::uint64_t json_bytes = 0;
    std::memcpy(&json_bytes, file.data(), 8);
    if (json_bytes + 8 != kLayout.header_bytes || file.size() > kLayout.header_bytes + kLayout.data_bytes) {
      return reject(kCorrupt);
    }
    if (reinterpret_cast<std::uintptr_t>(file.data()) % 64 != 0) {
      return {Code::kBadArgument, "weights in memory must be aligned to 64 bytes"};
    }
    if (check == Check::kContents && checksum(file.subspan(kCheckedFrom)) != hex_at(kChecksumAt)) {
      return reject(kCorrupt);
    }
    data_ = file.data() + kLayout.header_bytes;
    return {};
  }

  const void* data() const { return data_; }

 private:
  Mapping mapping_;
  const void* data_ = nullptr;
};

}  // namespace DIECAST_NAMESPACE

#endif
