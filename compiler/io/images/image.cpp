#include "compiler/io/images/image.h"

#include <sys/mman.h>

#include <memory>
#include <set>

#include "compiler/io/failed_download.h"
#include "compiler/io/files.h"
#include "compiler/io/images/decoders.h"
#include "compiler/io/images/orientation.h"
#include "compiler/support/input_error.h"

namespace diecast {
namespace {

using namespace std::string_view_literals;

constexpr std::uint64_t kMaxPixels = 256'000'000;  // above the largest phone cameras

struct Format {
  const char* name;
  std::string_view signature;  // `?` stands for any byte
  Decoded (*decode)(std::string_view bytes,
                    const std::string& name);  // null for those that are only recognized
};

constexpr Format kFormats[] = {
    {"JPEG", "\xff\xd8\xff", decode_jpeg},
    {"PNG", "\x89PNG", decode_png},
    {"WebP", "RIFF????WEBP", decode_webp},
    {"GIF", "GIF8?a", decode_gif},
    {"BMP", "BM??????????\0\0?\0\0\0"sv, decode_bmp},
    {"TIFF", "II*\0"sv, decode_tiff},
    {"TIFF", "MM\0*"sv, decode_tiff},
    {"TIFF", "II+\0\10\0\0\0"sv, decode_tiff},
    {"TIFF", "MM\0+\0\10\0\0"sv, decode_tiff},
    {"AVIF", "????ftypavi", nullptr},
    {"HEIF", "????ftyphei", nullptr},
    {"HEIF", "????ftypmif1", nullptr},
    {"JPEG 2000", "\0\0\0\14jP  "sv, nullptr},
    {"JPEG XL", "\0\0\0\14JXL "sv, nullptr},
    {"Netpbm", "P5\n", nullptr},
    {"Netpbm", "P6\n", nullptr},
};

const Format* get_format(const Bytes& file) {
  const std::string start = file.first(32);
  const Format* found = std::ranges::find_if(kFormats, [&](const Format& format) {
    return std::ranges::equal(format.signature, start.substr(0, format.signature.size()),
                              [](char expected, char byte) { return expected == '?' || expected == byte; });
  });
  return found == std::end(kFormats) ? nullptr : found;
}

}  // namespace

void check_pixel_count(std::uint32_t height, std::uint32_t width, const std::string& name) {
  const std::uint64_t pixels = std::uint64_t{height} * width;
  if (pixels == 0)
    reject("{}: is {} by {} pixels; expected at least 1 by 1: copy or save it again", name, width, height);
  if (pixels > kMaxPixels) {
    reject("{}: is {} by {} pixels, over the limit of {} million: scale it down first", name, width, height,
           kMaxPixels / 1'000'000);
  }
}

Image allocate_image(std::uint32_t height, std::uint32_t width, const std::string& name) {
  check_pixel_count(height, width, name);
  const std::uint64_t pixels = std::uint64_t{height} * width;
  Image image{static_cast<int>(height), static_cast<int>(width), {}};
  image.rgb.reserve(3 * pixels);
  // With small pages, page faults on a large image's buffer take as long as decoding it.
  constexpr std::size_t kHugePage = 2 << 20;
  void* start = image.rgb.data();
  std::size_t capacity = image.rgb.capacity();
  if (std::align(kHugePage, kHugePage, start, capacity))
    ::madvise(start, capacity / kHugePage * kHugePage, MADV_HUGEPAGE);
  image.rgb.resize(3 * pixels);
  return image;
}

void reject_undecodable(const std::string& name, std::string_view format, std::string_view why) {
  reject("{}: the {} cannot be decoded ({}): copy or save it again", name, format, why);
}

void reject_deep_gray(const std::string& name) {
  reject(
      "{}: is gray with more than 8 bits, which some libraries clip and others scale: convert it to 8 bits "
      "as in training",
      name);
}

bool is_image(const std::filesystem::path& path) {
  static const std::set<std::string> extensions = {".avif", ".bmp",  ".gif", ".heic", ".heif", ".jfif",
                                                   ".jp2",  ".jpeg", ".jpg", ".jxl",  ".pbm",  ".pgm",
                                                   ".png",  ".ppm",  ".tga", ".tif",  ".tiff", ".webp"};
  if (is_existing_directory(path)) return false;
  if (extensions.contains(lower_extension(path))) return true;
  return std::filesystem::is_regular_file(path) && get_format(Bytes(path));
}

Image read_image(const std::filesystem::path& path) {
  const Bytes file(path);
  const Format* format = get_format(file);
  if (!format || !format->decode) {
    reject_failed_download(file);
    reject("{}: is {}not JPEG, PNG, WebP, TIFF, BMP or GIF: convert it to one of them", file.name(),
           format ? fmt::format("{}, ", format->name) : "");
  }
  Decoded decoded = format->decode(file.text(), file.name());
  return apply_orientation(std::move(decoded.image), decoded.orientation);
}

}  // namespace diecast
