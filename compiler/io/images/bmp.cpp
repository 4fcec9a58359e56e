#include <stb/stb_image.h>

#include <climits>
#include <cstring>

#include "compiler/io/bytes.h"
#include "compiler/io/images/decoders.h"
#include "compiler/support/owned.h"

namespace diecast {
namespace {

// stb reads zeros past the end of a file, so a header's claims are checked against the file's size.
void check_size(std::string_view bytes, int height, int width, const std::string& name) {
  constexpr std::size_t kPixelsAt = 10, kHeaderBytesAt = 14, kOldHeaderBytes = 12, kOldBitsAt = 24,
                        kBitsAt = 28;
  const auto number = [&](std::size_t at, std::size_t size) {
    std::uint64_t value = 0;
    if (at + size <= bytes.size()) std::memcpy(&value, &bytes[at], size);
    return value;
  };
  const std::uint64_t bits = number(number(kHeaderBytesAt, 4) == kOldHeaderBytes ? kOldBitsAt : kBitsAt, 2);
  const std::uint64_t row_bytes = (bits * width + 7) / 8, row_pitch = (row_bytes + 3) / 4 * 4;
  if (bytes.size() < number(kPixelsAt, 4) + row_pitch * (height - 1) + row_bytes) reject_truncated(name);
}

}  // namespace

Decoded decode_bmp(std::string_view bytes, const std::string& name) {
  const auto* const data = reinterpret_cast<const stbi_uc*>(bytes.data());
  const int size = static_cast<int>(std::min<std::size_t>(bytes.size(), INT_MAX));
  int width = 0, height = 0;
  if (!stbi_info_from_memory(data, size, &width, &height, nullptr))
    reject_undecodable(name, "BMP", "it is corrupt, or compressed");
  // A negative height means top-down row order.
  check_pixel_count(std::llabs(height), width, name);
  check_size(bytes, std::abs(height), width, name);
  Image image = allocate_image(std::abs(height), width, name);
  const Owned<stbi_uc, stbi_image_free> rgb(stbi_load_from_memory(data, size, &width, &height, nullptr, 3));
  if (!rgb) reject_undecodable(name, "BMP", stbi_failure_reason());
  std::copy_n(rgb.get(), image.rgb.size(), image.rgb.begin());
  return {std::move(image)};
}

}  // namespace diecast
