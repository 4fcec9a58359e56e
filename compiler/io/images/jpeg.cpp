// jpeglib.h needs FILE and size_t declared before it, and jerror.h needs jpeglib.h.
// clang-format off
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "compiler/io/bytes.h"
#include "compiler/io/images/decoders.h"
#include "compiler/io/images/orientation.h"

namespace diecast {
namespace {

// The callbacks throw, which unwinds through libjpeg as the usual longjmp would.
struct JpegReader {
  std::string name;
  jpeg_error_mgr errors{};
  jpeg_decompress_struct jpeg{};

  ~JpegReader() { jpeg_destroy_decompress(&jpeg); }

  static void fail(j_common_ptr jpeg) {
    char why[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, why);
    reject_undecodable(static_cast<JpegReader*>(jpeg->client_data)->name, "JPEG", why);
  }

  // libjpeg would fill missing data with gray. Its other warnings are common in valid files.
  static void warn(j_common_ptr jpeg, int /*level*/) {
    if (jpeg->err->msg_code == JWRN_JPEG_EOF)
      reject_truncated(static_cast<JpegReader*>(jpeg->client_data)->name);
  }
};

int get_orientation(const jpeg_decompress_struct& jpeg) {
  std::string_view exif, xmp;
  for (jpeg_saved_marker_ptr marker = jpeg.marker_list; marker; marker = marker->next) {
    const std::string_view block(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (block.starts_with(kExifHeader) && exif.empty()) exif = block;
    if (block.starts_with("http://ns.adobe.com/xap/1.0/")) xmp = block;
  }
  return read_orientation(exif, xmp);
}

// JPEG stores inverted CMYK, so each value is already a transmittance.
void inks_to_rgb(std::span<const std::uint8_t> inks, std::uint8_t* rgb) {
  for (std::size_t at = 0; at < inks.size(); at += 4) {
    for (std::size_t channel = 0; channel < 3; ++channel)
      *rgb++ = (inks[at + channel] * inks[at + 3] + 127) / 255;
  }
}

}  // namespace

Decoded decode_jpeg(std::string_view bytes, const std::string& name) {
  JpegReader reader{name};
  jpeg_decompress_struct& jpeg = reader.jpeg;
  jpeg.err = jpeg_std_error(&reader.errors);
  jpeg.client_data = &reader;
  reader.errors.error_exit = JpegReader::fail;
  reader.errors.emit_message = JpegReader::warn;
  jpeg_create_decompress(&jpeg);
  jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xffff);
  jpeg_read_header(&jpeg, TRUE);
  check_pixel_count(jpeg.image_height, jpeg.image_width, name);
  // Huffman coding needs at least one bit for each 8x8 block.
  constexpr std::uint64_t kMaxPixelsPerByte = 8 * 64;
  if (!jpeg.arith_code &&
      std::uint64_t{jpeg.image_height} * jpeg.image_width > kMaxPixelsPerByte * bytes.size())
    reject_truncated(name);
  Decoded decoded{allocate_image(jpeg.image_height, jpeg.image_width, name), get_orientation(jpeg)};

  const bool printed = jpeg.num_components == 4;
  const std::size_t width = jpeg.image_width;
  jpeg.out_color_space = printed ? JCS_CMYK : JCS_RGB;
  jpeg_start_decompress(&jpeg);
  std::vector<std::uint8_t> inks(printed ? 4 * width : 0);
  for (std::size_t row = 0; row < jpeg.image_height; ++row) {
    std::uint8_t* rgb = &decoded.image.rgb[3 * row * width];
    JSAMPROW line = printed ? inks.data() : rgb;
    jpeg_read_scanlines(&jpeg, &line, 1);
    inks_to_rgb(inks, rgb);
  }
  return decoded;
}

}  // namespace diecast
