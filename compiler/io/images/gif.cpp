#include <gif_lib.h>

#include "compiler/io/bytes.h"
#include "compiler/io/images/decoders.h"
#include "compiler/support/owned.h"

namespace diecast {
namespace {

int take(GifFileType* gif, GifByteType* into, int count) {
  std::string_view& rest = *static_cast<std::string_view*>(gif->UserData);
  const std::size_t copied = rest.copy(reinterpret_cast<char*>(into), count);
  rest.remove_prefix(copied);
  return static_cast<int>(copied);
}

void close_gif(GifFileType* gif) { DGifCloseFile(gif, nullptr); }

// The order in which a frame's rows are stored.
std::vector<int> get_rows(const GifImageDesc& frame) {
  using Passes = std::vector<std::pair<int, int>>;  // the first row and the step of each
  std::vector<int> rows;
  for (const auto& [first, step] :
       frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
    for (int row = first; row < frame.Height; row += step) rows.push_back(frame.Top + row);
  }
  return rows;
}

// DGifSlurp would decode every frame of an animation, so this walks the records itself.
class GifReader {
 public:
  GifReader(std::string_view bytes, const std::string& name) : rest_(bytes), name_(name) {
    int error = 0;
    gif_.reset(DGifOpen(&rest_, take, &error));
    if (!gif_) fail(error);
  }

  Image decode_first_frame() {
    const int background = skip_to_frame();
    check(DGifGetImageDesc(gif_.get()));
    const GifImageDesc& frame = gif_->Image;
    // A 12-bit LZW code expands to at most 4096 pixels.
    constexpr std::uint64_t kMaxPixelsPerByte = 4096;
    if (std::uint64_t{1} * frame.Height * frame.Width > kMaxPixelsPerByte * rest_.size())
      reject_truncated(name_);
    Image image = allocate_image(std::max(gif_->SHeight, frame.Top + frame.Height),
                                 std::max(gif_->SWidth, frame.Left + frame.Width), name_);
    const std::size_t width = image.width;
    std::vector<GifPixelType> indices(width * image.height, background);
    for (const int row : get_rows(frame))
      check(DGifGetLine(gif_.get(), &indices[row * width + frame.Left], frame.Width));

    const ColorMapObject* palette = frame.ColorMap ? frame.ColorMap : gif_->SColorMap;
    auto pixel = image.rgb.begin();
    for (const GifPixelType index : indices) {
      GifColorType colour{index, index, index};
      if (palette) colour = index < palette->ColorCount ? palette->Colors[index] : GifColorType{};
      pixel = std::ranges::copy(std::array{colour.Red, colour.Green, colour.Blue}, pixel).out;
    }
    return image;
  }

 private:
  // Returns the palette index with which Pillow pads a frame that is smaller than the screen.
  int skip_to_frame() {
    GraphicsControlBlock control{0, false, 0, NO_TRANSPARENT_COLOR};
    while (true) {
      GifRecordType record{};
      check(DGifGetRecordType(gif_.get(), &record));
      if (record == IMAGE_DESC_RECORD_TYPE) return std::max(control.TransparentColor, 0);
      if (record != EXTENSION_RECORD_TYPE) fail(D_GIF_ERR_NO_IMAG_DSCR);
      int code = 0;
      GifByteType* block = nullptr;  // its length, and then its bytes
      check(DGifGetExtension(gif_.get(), &code, &block));
      if (block && code == GRAPHICS_EXT_FUNC_CODE) DGifExtensionToGCB(block[0], block + 1, &control);
      while (block) check(DGifGetExtensionNext(gif_.get(), &block));
    }
  }

  void check(int status) const {
    if (status != GIF_OK) fail(gif_->Error);
  }
  [[noreturn]] void fail(int error) const {
    const char* why = GifErrorString(error);
    reject_undecodable(name_, "GIF", why ? why : "it is corrupt");
  }

  std::string_view rest_;
  const std::string& name_;
  Owned<GifFileType, close_gif> gif_;
};

}  // namespace

Decoded decode_gif(std::string_view bytes, const std::string& name) {
  return {GifReader(bytes, name).decode_first_frame()};
}

}  // namespace diecast
