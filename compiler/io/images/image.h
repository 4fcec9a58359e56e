// Image files as 8-bit RGB pixels.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "runtime/image.h"

namespace diecast {

struct Image {
  int height = 0, width = 0;
  std::vector<std::uint8_t> rgb;

  Pixels pixels() const { return {rgb.data(), height, width}; }
};

// By its first bytes, or else by its extension, so that a corrupt image or an unsupported format is rejected
// by name and not skipped. False for a directory.
bool is_image(const std::filesystem::path& path);

// Upright and without alpha, as after Pillow's exif_transpose and convert("RGB"). Thread-safe.
Image read_image(const std::filesystem::path& path);

void write_png(const std::filesystem::path& path, const Image& image);

// Values on a coarse grid, such as a model's attention to each patch.
struct HeatMap {
  int rows = 0, columns = 0;
  std::span<const float> values;
};

// Writes a PNG of `image` with `map` overlaid on the region that preprocessing crops, and the rest dimmed.
void write_heat_map(const std::filesystem::path& path, Image image, const Preprocessing& how,
                    const HeatMap& map);

}  // namespace diecast
