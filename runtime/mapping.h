// Owns mapped memory.
#ifndef DIECAST_MAPPING_H
#define DIECAST_MAPPING_H

#include <sys/mman.h>

#include <cstddef>
#include <span>
#include <utility>

#include "namespace.h"

namespace DIECAST_NAMESPACE {

class Mapping {
 public:
  Mapping() = default;

  // Empty if mmap fails.
  Mapping(std::size_t size, int protection, int flags, int file) {
    void* start = ::mmap(nullptr, size, protection, flags, file, 0);
    if (start != MAP_FAILED) bytes_ = {static_cast<std::byte*>(start), size};
  }

  // Zeroed memory that costs nothing until it is touched.
  explicit Mapping(std::size_t size)
      : Mapping(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1) {}

  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping() {
    if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
  }

  std::span<std::byte> bytes() const { return bytes_; }

 private:
  std::span<std::byte> bytes_;
};

}  // namespace DIECAST_NAMESPACE

#endif
