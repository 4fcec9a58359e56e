#include <tiffio.h>

#include <cstdarg>
#include <set>
#include <utility>

#include "compiler/io/bytes.h"
#include "compiler/io/images/decoders.h"
#include "compiler/io/images/orientation.h"
#include "compiler/support/input_error.h"
#include "compiler/support/owned.h"

namespace diecast {
namespace {

// libtiff would print its errors and warnings.
thread_local char last_error[1024];

bool capture_messages() {
  TIFFSetWarningHandler(nullptr);
  TIFFSetErrorHandler([](const char*, const char* format, va_list arguments) {
    std::vsnprintf(last_error, sizeof last_error, format, arguments);
  });
  return true;
}

std::uint16_t get_field(TIFF* tiff, std::uint32_t tag) {
  std::uint16_t value = 0;
  TIFFGetFieldDefaulted(tiff, tag, &value);
  return value;
}

// libtiff would also convert non-color samples to RGB, with a different ad hoc mapping for each kind.
void check_is_a_photograph(TIFF* tiff, const std::string& name) {
  const int colours = get_field(tiff, TIFFTAG_PHOTOMETRIC);
  const bool is_gray = colours == PHOTOMETRIC_MINISBLACK || colours == PHOTOMETRIC_MINISWHITE;
  if (is_gray && get_field(tiff, TIFFTAG_BITSPERSAMPLE) > 8) reject_deep_gray(name);
  const bool is_usual =
      is_gray
          ? get_field(tiff, TIFFTAG_SAMPLESPERPIXEL) <= 2
          : std::set{PHOTOMETRIC_RGB, PHOTOMETRIC_PALETTE, PHOTOMETRIC_SEPARATED, PHOTOMETRIC_YCBCR}.contains(
                colours);
  if (!is_usual || get_field(tiff, TIFFTAG_SAMPLEFORMAT) != SAMPLEFORMAT_UINT) {
    reject(
        "{}: is a TIFF of Lab colors, spectral bands or signed numbers: convert it to 8-bit RGB as in "
        "training",
        name);
  }
}

// libtiff premultiplies colors by alpha unless the file declares associated alpha. Returns whether the file's
// alpha was originally associated.
bool declare_alpha_associated(TIFF* tiff) {
  std::uint16_t count = 0;
  const std::uint16_t* stored = nullptr;
  TIFFGetFieldDefaulted(tiff, TIFFTAG_EXTRASAMPLES, &count, &stored);
  if (count == 0) return false;
  std::vector<std::uint16_t> kinds(stored, stored + count);
  const bool was_associated = std::exchange(kinds[0], EXTRASAMPLE_ASSOCALPHA) == EXTRASAMPLE_ASSOCALPHA;
  TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, count, kinds.data());
  return was_associated;
}

int get_orientation(TIFF* tiff) {
  std::uint16_t orientation = 0;
  if (TIFFGetField(tiff, TIFFTAG_ORIENTATION, &orientation)) return orientation;
  std::uint32_t size = 0;
  const char* xmp = nullptr;
  TIFFGetField(tiff, TIFFTAG_XMLPACKET, &size, &xmp);
  return read_orientation({}, {xmp, size});
}

}  // namespace

// libtiff opens the file itself: 4.5 reads uncompressed tiles only from one that it has mapped.
Decoded decode_tiff(std::string_view bytes, const std::string& name) {
  [[maybe_unused]] static const bool captured = capture_messages();
  const Owned<TIFF, TIFFClose> file(TIFFOpen(name.c_str(), "r"));
  TIFF* const tiff = file.get();
  if (!tiff) reject_undecodable(name, "TIFF", last_error);
  check_is_a_photograph(tiff, name);

  std::uint32_t height = 0, width = 0;
  TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &height);
  TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &width);
  check_pixel_count(height, width, name);
  if (get_field(tiff, TIFFTAG_COMPRESSION) == COMPRESSION_NONE &&
      TIFFScanlineSize64(tiff) * height > bytes.size())
    reject_truncated(name);
  const int orientation = get_orientation(tiff);
  const bool is_premultiplied = declare_alpha_associated(tiff);
  // Requesting the file's stored orientation makes libtiff return the pixels in stored order. The buffer is
  // uninitialized, so that a corrupt file commits only the pages that it decodes.
  const std::size_t pixel_count = std::size_t{height} * width;
  const auto packed = std::make_unique_for_overwrite<std::uint32_t[]>(pixel_count);
  if (!TIFFReadRGBAImageOriented(tiff, width, height, packed.get(), get_field(tiff, TIFFTAG_ORIENTATION),
                                 /*stopOnError=*/1)) {
    reject_undecodable(name, "TIFF", last_error);
  }
  Decoded decoded{allocate_image(height, width, name), orientation};
  std::uint8_t* level = decoded.image.rgb.data();
  for (const std::uint32_t pixel : std::span(packed.get(), pixel_count)) {
    for (std::uint32_t colour : {TIFFGetR(pixel), TIFFGetG(pixel), TIFFGetB(pixel)}) {
      if (is_premultiplied)
        colour = TIFFGetA(pixel) == 0 ? 0 : std::min(255U, colour * 255 / TIFFGetA(pixel));
      *level++ = colour;
    }
  }
  return decoded;
}

}  // namespace diecast
