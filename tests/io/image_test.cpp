#include "compiler/io/images/image.h"

#include <sys/resource.h>

#include <sstream>

#include "compiler/io/images/listing.h"
#include "tests/io/fixture.h"

namespace diecast {
namespace {

using Images = TemporaryDirectoryTest;

// The levels of the result, with the channels last.
std::vector<float> preprocessed(Preprocessing how, Pixels pixels) {
  how.rescale = 1;
  const std::size_t pixel_count = static_cast<std::size_t>(how.height) * how.width;
  std::vector<float> channels(3 * pixel_count), levels(3 * pixel_count);
  EXPECT_TRUE(preprocess(how, pixels, channels).ok());
  for (std::size_t at = 0; at < levels.size(); ++at) levels[at] = channels[at % 3 * pixel_count + at / 3];
  return levels;
}

TEST_F(Images, DecodeAsInPillow) {
  for (const auto& [name, expected] : read_tensors(sample("decoded.npz"))) {
    EXPECT_TRUE(is_image(sample("images") / name));
    const Image image = read_image(sample("images") / name);
    EXPECT_EQ(expected.shape, (Dims{image.height, image.width, 3})) << name;
    EXPECT_EQ(get_values(expected), std::vector<float>(image.rgb.begin(), image.rgb.end())) << name;
  }
}

TEST_F(Images, ResizeAsInPillow) {
  const Image image = read_image(sample("images/rgb.png"));
  for (const auto& [name, expected] : read_tensors(sample("resized.npz"))) {
    int filter = 0, height = 0, width = 0;
    std::istringstream(name) >> filter >> height >> width;
    const Preprocessing how{height, width, 0, height, width, static_cast<Filter>(filter)};
    EXPECT_EQ(preprocessed(how, image.pixels()), get_values(expected)) << name;
  }
}

TEST_F(Images, CropsRoundAsEachLibraryDoes) {
  constexpr Preprocessing kTransformers{.height = 224, .width = 224, .shortest_edge = 256};
  Preprocessing timm = kTransformers;
  timm.crop_rounding = CropRounding::kToEven;
  static_assert(get_placement(kTransformers, 300, 451).columns.resized == 384);
  EXPECT_EQ(get_placement(kTransformers, 256, 259).columns.start, 17);
  EXPECT_EQ(get_placement(timm, 256, 259).columns.start, 18);
  EXPECT_EQ(get_placement(timm, 256, 257).columns.start, 16);
}

TEST_F(Images, CropPadAndNormalizeRowsWithGaps) {
  const std::uint8_t rgba[] = {1, 1, 1, 0, 99, 10, 20, 30, 0, 99, 2, 2, 2, 0, 99};
  const Preprocessing how{.height = 1, .width = 2, .mean = {2, 4, 6}, .std = {2, 2, 2}};
  EXPECT_THAT(preprocessed(how, {rgba, 3, 1, 4, 5}), testing::ElementsAre(-1, -2, -3, 4, 8, 12));
  float too_small[5];
  EXPECT_EQ(preprocess(how, {rgba, 1, 1}, too_small).code, Code::kBadArgument);
}

TEST_F(Images, BadFilesAreRejected) {
  const auto reading = [](const std::string& bytes) { return [bytes] { read_image(put("file", bytes)); }; };
  std::string png = contents(sample("images/rgb.png")), jpeg = contents(sample("images/rgb.jpg"));
  EXPECT_THAT(reading(png.substr(0, png.size() - 40)), rejects("truncated"));
  EXPECT_THAT(reading(jpeg.substr(0, jpeg.size() - 40)), rejects("truncated"));
  EXPECT_THAT(reading(png.replace(100, 4, "oops")), rejects("PNG cannot be decoded"));
  EXPECT_THAT(reading(jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, "\xf1\xf1\xf1\xf1")),
              rejects("over the limit"));
  EXPECT_THAT(reading("\xff\xd8\xff\xd8"), rejects("cannot be decoded"));
  EXPECT_THAT(reading("<html>"), rejects("web page"));
  for (const char* name : {"images/gray16.png", "images/gray16.tif"})
    EXPECT_THAT(reading(contents(sample(name))), rejects("gray with more than 8 bits"));
  EXPECT_THAT(reading("....ftypheic"), rejects("is HEIF"));
  EXPECT_TRUE(is_image("file"));
  EXPECT_THAT(reading("BMW owners' manual"), rejects("is not JPEG, PNG"));
  EXPECT_FALSE(is_image("file"));
  EXPECT_FALSE(is_image("."));
}

TEST_F(Images, ATruncatedFileIsNeverFilledIn) {
  for (const char* name :
       {"rgb.bmp", "p.bmp", "pages.tif", "rgba.tif", "lossy.webp", "alpha.webp", "interlaced.gif"}) {
    const std::string complete = contents(sample("images") / name);
    const Image expected = read_image(put("file", complete));
    for (std::size_t size = 0; size < complete.size(); size += 7) {
      try {
        EXPECT_EQ(read_image(put("file", complete.substr(0, size))).rgb, expected.rgb)
            << name << " at " << size;
      } catch (const InputError& error) {
        EXPECT_THAT(error.what(), testing::StartsWith("file: "));
      }
    }
  }
}

TEST_F(Images, AHeaderThatOverstatesTheSizeIsRejectedBeforeAllocation) {
  const auto get_peak_kibibytes = [] {
    rusage usage{};
    ::getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
  };
  // Each header claims 16000 by 16000 pixels.
  std::string bmp = contents(sample("images/rgb.bmp")), jpeg = contents(sample("images/rgb.jpg"));
  bmp.replace(18, 8, std::string_view("\x80\x3e\0\0\x80\x3e\0\0", 8));
  jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, "\x3e\x80\x3e\x80");
  const long peak_before = get_peak_kibibytes();
  for (const std::string& bytes : {bmp, jpeg})
    EXPECT_THAT([&] { read_image(put("file", bytes)); }, rejects("truncated"));
  EXPECT_LT(get_peak_kibibytes() - peak_before, 100'000);
}

TEST_F(Images, ADirectoryIsListedRecursivelyAndInOrder) {
  fs::create_directories("in/b/.thumbnails");
  const std::string png = contents(sample("images/rgb.png"));
  for (const char* name : {"in/c.PNG", "in/b/no_extension", "in/b/.thumbnails/c.png"}) put(name, png);
  put("in/a.jpg", "");
  put("in/notes.txt", "some text");
  fs::create_directory_symlink("..", "in/b/loop");
  fs::create_directory_symlink("b", "in/d");
  const Listing listing = list_images("in");
  EXPECT_THAT(listing.images,
              testing::ElementsAre("in/a.jpg", "in/b/no_extension", "in/c.PNG", "in/d/no_extension"));
  EXPECT_THAT(listing.others, testing::ElementsAre("in/b/.thumbnails", "in/d/.thumbnails", "in/notes.txt"));
}

TEST_F(Images, OneChannelIsPillowsGray) {
  const Image colour = read_image(sample("images/rgb.png")), gray = read_image(sample("images/l.png"));
  std::vector<float> actual(20), expected(60);
  Preprocessing how{4, 5, 0, 4, 5};
  ASSERT_TRUE(preprocess(how, gray.pixels(), expected).ok());
  how.channels = 1;
  ASSERT_TRUE(preprocess(how, colour.pixels(), actual).ok());
  EXPECT_THAT(actual, testing::ElementsAreArray(expected.data(), actual.size()));
}

TEST_F(Images, AHeatMapCoversTheCrop) {
  const float heat[] = {0, 0, 0, 1};
  write_heat_map("map.png", {8, 16, std::vector<std::uint8_t>(384, 100)},
                 {.height = 4, .width = 4, .shortest_edge = 4}, {2, 2, heat});
  const Image map = read_image("map.png");
  const auto red = [&](std::size_t row, std::size_t column) { return map.rgb.at(3 * (16 * row + column)); };
  EXPECT_EQ(red(7, 12), 25);
  EXPECT_EQ(red(0, 4), 60);
  EXPECT_GT(red(7, 11), 200);
}

}  // namespace
}  // namespace diecast
