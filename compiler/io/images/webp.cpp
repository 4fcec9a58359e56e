#include <webp/decode.h>
#include <webp/demux.h>

#include <utility>

#include "compiler/io/images/decoders.h"
#include "compiler/io/images/orientation.h"
#include "compiler/support/owned.h"

namespace diecast {
namespace {

// Empty if the file has none.
std::string_view get_chunk(const WebPDemuxer* file, const char* tag) {
  WebPChunkIterator found{};
  WebPDemuxGetChunk(file, tag, 1, &found);
  return {reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size};
}

}  // namespace

Decoded decode_webp(std::string_view bytes, const std::string& name) {
  const WebPData data{reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()};
  const Owned<WebPDemuxer, WebPDemuxDelete> file(WebPDemux(&data));
  WebPIterator frame{};
  if (!file || !WebPDemuxGetFrame(file.get(), 1, &frame))
    reject_undecodable(name, "WebP", "it is truncated or corrupt");
  const std::uint32_t height = WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_HEIGHT),
                      width = WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_WIDTH);
  check_pixel_count(height, width, name);
  // WebP has no maximum compression ratio, so the frame is decoded before the canvas is allocated.
  int frame_height = 0, frame_width = 0;
  const Owned<std::uint8_t, WebPFree> rgb(
      WebPDecodeRGB(frame.fragment.bytes, frame.fragment.size, &frame_width, &frame_height));
  if (!rgb || std::cmp_greater(frame.y_offset + frame_height, height) ||
      std::cmp_greater(frame.x_offset + frame_width, width))
    reject_undecodable(name, "WebP", "its pixels are corrupt");
  Image image = allocate_image(height, width, name);
  // An animation's first frame may cover only a part of the canvas.
  for (std::ptrdiff_t row = 0; row < frame_height; ++row) {
    std::copy_n(rgb.get() + 3 * row * frame_width, 3 * frame_width,
                &image.rgb[3 * ((frame.y_offset + row) * width + frame.x_offset)]);
  }
  return {std::move(image), read_orientation(get_chunk(file.get(), "EXIF"), get_chunk(file.get(), "XMP "))};
}

}  // namespace diecast
