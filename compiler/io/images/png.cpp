#include <png.h>

#include <charconv>
#include <cstring>

#include "compiler/io/bytes.h"
#include "compiler/io/images/decoders.h"
#include "compiler/io/images/orientation.h"
#include "compiler/support/input_error.h"

namespace diecast {
namespace {

// The callbacks throw, which unwinds through libpng as its default longjmp would.
struct PngReader {
  std::string_view rest;
  const std::string& name;
  png_structp png =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail, [](png_structp, const char*) {});
  png_infop info = png_create_info_struct(png);

  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }

  static void fail(png_structp png, const char* why) {
    reject_undecodable(static_cast<PngReader*>(png_get_error_ptr(png))->name, "PNG", why);
  }

  static void read(png_structp png, png_bytep into, std::size_t count) {
    PngReader& reader = *static_cast<PngReader*>(png_get_io_ptr(png));
    if (count > reader.rest.size()) reject_truncated(reader.name);
    std::memcpy(into, reader.rest.data(), count);
    reader.rest.remove_prefix(count);
  }
};

// ImageMagick keeps EXIF in a text chunk: three lines of heading, and then hexadecimal digits.
std::string decode_raw_profile(std::string_view text) {
  for (int line = 0; line < 3; ++line) text.remove_prefix(text.find('\n') + 1);
  std::string digits(text), bytes;
  std::erase(digits, '\n');
  for (std::size_t at = 0; at + 1 < digits.size(); at += 2) {
    std::uint8_t byte = 0;
    std::from_chars(&digits[at], &digits[at + 2], byte, 16);
    bytes.push_back(static_cast<char>(byte));
  }
  return bytes;
}

int get_orientation(const PngReader& reader) {
  png_uint_32 exif_bytes = 0;
  png_bytep exif_chunk = nullptr;
  png_get_eXIf_1(reader.png, reader.info, &exif_bytes, &exif_chunk);
  std::string exif(exif_chunk, exif_chunk + exif_bytes);
  std::string_view xmp;
  png_textp texts = nullptr;
  const int count = png_get_text(reader.png, reader.info, &texts, nullptr);
  for (const png_text& text : std::span(texts, count)) {
    const std::string_view key = text.key;
    if (key == "XML:com.adobe.xmp") xmp = text.text;
    if (key == "Raw profile type exif" && exif.empty()) exif = decode_raw_profile(text.text);
  }
  return read_orientation(exif, xmp);
}

}  // namespace

// libpng's simplified interface would apply gamma and blend alpha, and models are trained with neither.
Decoded decode_png(std::string_view bytes, const std::string& name) {
  PngReader reader{bytes, name};
  png_structp png = reader.png;
  png_set_read_fn(png, &reader, PngReader::read);
  png_read_info(png, reader.info);
  if (png_get_color_type(png, reader.info) == PNG_COLOR_TYPE_GRAY && png_get_bit_depth(png, reader.info) > 8)
    reject_deep_gray(name);
  const std::uint32_t height = png_get_image_height(png, reader.info),
                      width = png_get_image_width(png, reader.info);
  check_pixel_count(height, width, name);
  constexpr std::uint64_t kMaxDeflateRatio = 1032;
  if (png_get_rowbytes(png, reader.info) * height > kMaxDeflateRatio * bytes.size()) reject_truncated(name);
  Decoded decoded{allocate_image(height, width, name)};
  png_set_expand(png);
  png_set_strip_16(png);
  png_set_strip_alpha(png);
  png_set_gray_to_rgb(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, reader.info);

  Image& image = decoded.image;
  for (int pass = 0; pass < passes; ++pass) {
    for (std::ptrdiff_t row = 0; row < image.height; ++row) {
      png_read_row(png, &image.rgb[3 * row * image.width], nullptr);
    }
  }
  try {
    png_read_end(png, reader.info);  // the orientation may follow the pixels
  } catch (const InputError&) {      // NOLINT(bugprone-empty-catch)
    // The pixels are complete, so Pillow accepts the file too.
  }
  decoded.orientation = get_orientation(reader);
  return decoded;
}

}  // namespace diecast
