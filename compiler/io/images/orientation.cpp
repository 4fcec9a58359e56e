#include "compiler/io/images/orientation.h"

#include <optional>

namespace diecast {
namespace {

// An EXIF block is a TIFF file without pixels.
std::optional<int> read_exif_orientation(std::string_view tiff) {
  constexpr std::size_t kOrientationTag = 0x112, kEntryBytes = 12, kLongType = 4;
  const auto number = [&](std::size_t at, std::size_t bytes) {
    std::size_t value = 0;
    for (std::size_t byte = 0; byte < bytes && at + bytes <= tiff.size(); ++byte) {
      value = value << 8 | static_cast<std::uint8_t>(tiff[at + (tiff[0] == 'M' ? byte : bytes - 1 - byte)]);
    }
    return value;
  };
  const std::size_t directory = number(4, 4);
  for (std::size_t entry = 0; entry < number(directory, 2); ++entry) {
    const std::size_t at = directory + 2 + entry * kEntryBytes;
    if (number(at, 2) != kOrientationTag) continue;
    return static_cast<int>(number(at + 8, number(at + 2, 2) == kLongType ? 4 : 2));
  }
  return std::nullopt;
}

// The property is an attribute or an element.
std::optional<int> read_xmp_orientation(std::string_view xmp) {
  for (const std::string_view property : {"tiff:Orientation=\"", "tiff:Orientation>"}) {
    const std::size_t at = xmp.find(property);
    if (at != xmp.npos && at + property.size() < xmp.size()) return xmp[at + property.size()] - '0';
  }
  return std::nullopt;
}

}  // namespace

int read_orientation(std::string_view exif, std::string_view xmp) {
  while (exif.starts_with(kExifHeader)) exif.remove_prefix(kExifHeader.size());
  return read_exif_orientation(exif).value_or(read_xmp_orientation(xmp).value_or(1));
}

Image apply_orientation(Image stored, int orientation) {
  if (orientation < 2 || orientation > 8) return stored;
  const bool transposed = orientation >= 5;
  const bool mirror_x = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool mirror_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image upright{transposed ? stored.width : stored.height, transposed ? stored.height : stored.width,
                std::vector<std::uint8_t>(stored.rgb.size())};
  std::uint8_t* pixel = upright.rgb.data();
  for (int row = 0; row < upright.height; ++row) {
    for (int column = 0; column < upright.width; ++column) {
      const std::ptrdiff_t y = transposed ? column : row, x = transposed ? row : column;
      const std::ptrdiff_t at =
          (mirror_y ? stored.height - 1 - y : y) * stored.width + (mirror_x ? stored.width - 1 - x : x);
      pixel = std::copy_n(&stored.rgb[3 * at], 3, pixel);
    }
  }
  return upright;
}

}  // namespace diecast
