#include <png.h>

#include "compiler/io/files.h"
#include "compiler/io/images/image.h"
#include "compiler/support/input_error.h"

namespace diecast {
namespace {

// Where a pixel's center lies in the crop: from 0 to 1 inside it.
double to_crop_coordinate(int pixel, int length, AxisPlacement axis, int crop) {
  return ((pixel + 0.5) / length * static_cast<double>(axis.resized) - static_cast<double>(axis.start)) /
         crop;
}

double interpolate(const HeatMap& map, double y, double x) {
  const double row = std::max(y * map.rows - 0.5, 0.0), column = std::max(x * map.columns - 0.5, 0.0);
  const int top = static_cast<int>(row), left = static_cast<int>(column);
  const auto along = [&](int at) {
    const float* line = &map.values[static_cast<std::size_t>(std::min(at, map.rows - 1)) * map.columns];
    return std::lerp(double{line[left]}, double{line[std::min(left + 1, map.columns - 1)]}, column - left);
  };
  return std::lerp(along(top), along(top + 1), row - top);
}

// Blends from red through yellow to white, with opacity that increases as the heat goes from 0 to 1.
void tint(std::uint8_t* pixel, double heat) {
  for (int channel = 0; channel < 3; ++channel) {
    const double glow = 255 * std::clamp(2.5 * heat - channel, 0.0, 1.0);
    pixel[channel] = static_cast<std::uint8_t>(std::lerp(0.6 * pixel[channel], glow, 0.75 * std::sqrt(heat)));
  }
}

}  // namespace

void write_png(const std::filesystem::path& path, const Image& image) {
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.width = image.width;
  png.height = image.height;
  png.format = PNG_FORMAT_RGB;
  png.flags = PNG_IMAGE_FLAG_FAST;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  if (!png_image_write_to_memory(&png, bytes.data(), &size, 0, image.rgb.data(), 0, nullptr)) {
    reject("{}: cannot be encoded as a PNG ({})", path.string(), png.message);
  }
  write_atomically(path, [&](std::ostream& stream) { stream << std::string_view(bytes).substr(0, size); });
}

void write_heat_map(const std::filesystem::path& path, Image image, const Preprocessing& how,
                    const HeatMap& map) {
  const Placement placement = get_placement(how, image.height, image.width);
  const double peak = std::ranges::max(map.values);
  for (int row = 0; row < image.height; ++row) {
    const double y = to_crop_coordinate(row, image.height, placement.rows, how.height);
    for (int column = 0; column < image.width; ++column) {
      std::uint8_t* const pixel = &image.rgb[3 * (static_cast<std::size_t>(row) * image.width + column)];
      const double x = to_crop_coordinate(column, image.width, placement.columns, how.width);
      if (std::min(y, x) < 0 || std::max(y, x) >= 1) {
        for (int channel = 0; channel < 3; ++channel) pixel[channel] /= 4;
        continue;
      }
      const double heat = interpolate(map, y, x) / peak;
      tint(pixel, heat > 0 ? std::min(heat, 1.0) : 0);  // NaN maps to 0
    }
  }
  write_png(path, image);
}

}  // namespace diecast
