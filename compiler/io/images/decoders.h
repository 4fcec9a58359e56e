// The image formats, each through its library. Of several frames or pages, each gives the first.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "compiler/io/images/image.h"

namespace diecast {

// Pixels as they are stored, with the EXIF orientation (1 to 8) that would set them upright.
struct Decoded {
  Image image;
  int orientation = 1;
};

// `name` is the file's, for messages.
Decoded decode_bmp(std::string_view bytes, const std::string& name);
Decoded decode_gif(std::string_view bytes, const std::string& name);
Decoded decode_jpeg(std::string_view bytes, const std::string& name);
Decoded decode_png(std::string_view bytes, const std::string& name);
Decoded decode_tiff(std::string_view bytes, const std::string& name);
Decoded decode_webp(std::string_view bytes, const std::string& name);

// Rejects an empty image, and one over the pixel limit.
void check_pixel_count(std::uint32_t height, std::uint32_t width, const std::string& name);

// Checks the pixel count and allocates. Decoders call it only once the file could hold that many pixels.
Image allocate_image(std::uint32_t height, std::uint32_t width, const std::string& name);

[[noreturn]] void reject_undecodable(const std::string& name, std::string_view format, std::string_view why);

// Pillow clips such an image to 8 bits, which turns most pixels white, and other readers scale it.
[[noreturn]] void reject_deep_gray(const std::string& name);

}  // namespace diecast
