// From 8-bit pixels to a model's input: resize, crop and normalize. Resizing is separable and
// antialiased. By default it rounds to 8 bits after each axis, so that it gives the pixels that Pillow gives.
#ifndef DIECAST_IMAGE_H
#define DIECAST_IMAGE_H

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numbers>
#include <span>
#include <type_traits>
#include <vector>

#include "status.h"

namespace DIECAST_NAMESPACE {

// Numbered as in Pillow, and so as `resample` in a preprocessor_config.json.
enum class Filter : std::uint8_t { kNearest, kLanczos, kBilinear, kBicubic, kBox, kHamming };

// Where a centered crop starts when the margin is odd.
enum class CropRounding : std::uint8_t {
  kDown,    // transformers
  kToEven,  // torchvision, and so timm
};

struct Preprocessing {
  int height = 0, width = 0;  // of the result: a centered crop of the resized image, padded with black
  // The size before the crop: either the shorter edge's length, or an exact size, or (all zero) as it is.
  int shortest_edge = 0;
  int resize_height = 0, resize_width = 0;
  Filter filter = Filter::kBilinear;
  CropRounding crop_rounding = CropRounding::kDown;
  // A channel's value is (pixel * rescale - mean) / std.
  double rescale = 1.0 / 255;
  std::array<float, 3> mean = {0, 0, 0};
  std::array<float, 3> std = {1, 1, 1};
  int channels = 3;          // or 1, for Pillow's gray
  bool keep_ratio = false;   // the resized image covers the exact size, and is not stretched to it
  bool center_crop = true;   // without it, an image that is not resized to height × width is rejected
  bool round_pixels = true;  // without it, resizing gives floats, as PyTorch does on a tensor of them
};

constexpr float normalized(const Preprocessing& how, int channel, double level) {
  return (static_cast<float>(level * how.rescale) - how.mean[channel]) / how.std[channel];
}

// Rows from the top, with red, green and blue as the first bytes of each pixel.
struct Pixels {
  const std::uint8_t* data = nullptr;
  int height = 0, width = 0;
  int pixel_bytes = 3;           // 4 for RGBA, whose alpha is ignored
  std::ptrdiff_t row_bytes = 0;  // zero when the rows have no gaps
};

// The resize and crop of one axis of an image.
struct AxisPlacement {
  std::int64_t resized;  // its length after resizing
  std::int64_t start;    // where the crop starts in that; negative when it is padded
};

struct Placement {
  AxisPlacement rows, columns;
};

constexpr Placement get_placement(const Preprocessing& how, int height, int width) {
  const auto axis = [&](int length, int exact, int crop) {
    if (how.keep_ratio) {
      const double ratio = std::min(1.0 * height / how.resize_height, 1.0 * width / how.resize_width);
      exact = static_cast<int>(std::min(std::nearbyint(length / ratio), 2e9));
    }
    const std::int64_t scaled = std::int64_t{how.shortest_edge} * length / std::min(height, width);
    const std::int64_t resized = how.shortest_edge ? scaled : exact ? exact : length;
    const std::int64_t margin = resized - crop;
    if (how.crop_rounding == CropRounding::kDown) return AxisPlacement{resized, margin >> 1};
    return AxisPlacement{resized, margin / 2 + (margin % 4 == 3)};
  };
  return {axis(height, how.resize_height, how.height), axis(width, how.resize_width, how.width)};
}

namespace resampling {

inline constexpr int kFractionBits = 22;  // reserves bits for the 8-bit pixel, overshoot and sign
inline constexpr std::int32_t kHalf = 1 << (kFractionBits - 1);

constexpr double get_radius(Filter filter) {
  return filter == Filter::kLanczos ? 3 : filter == Filter::kBicubic ? 2 : filter == Filter::kBox ? 0.5 : 1;
}

inline double evaluate_filter(Filter filter, double offset) {
  constexpr double kPi = std::numbers::pi;
  const auto sinc = [](double x) { return x == 0 ? 1 : std::sin(x * kPi) / (x * kPi); };
  if (filter == Filter::kBox) return offset > -0.5 && offset <= 0.5;
  const double x = std::abs(offset);
  if (x >= get_radius(filter)) return 0;
  if (filter == Filter::kLanczos) return sinc(x) * sinc(x / 3);
  if (filter == Filter::kHamming) return sinc(x) * (0.54F + 0.46F * std::cos(x * kPi));
  if (filter == Filter::kBicubic)
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * -0.5;
  return 1 - x;
}

// A result is a weighted sum of the pixels from `first` on. Padding has no weights.
struct Taps {
  int first = 0;
  std::vector<std::int32_t> weights;
};

inline Taps compute_filter_taps(Filter filter, double center, double scale, int length) {
  const double stretch = std::max(scale, 1.0), support = get_radius(filter) * stretch;
  const int first = static_cast<int>(std::max(center - support + 0.5, 0.0));
  const int end = static_cast<int>(std::min<double>(center + support + 0.5, length));
  const auto weight = [&](int at) { return evaluate_filter(filter, (at - center + 0.5) * (1 / stretch)); };
  double total = 0;
  for (int at = first; at < end; ++at) total += weight(at);
  Taps taps{first, std::vector<std::int32_t>(end - first)};
  for (int at = first; at < end && total != 0; ++at) {
    taps.weights[at - first] =
        static_cast<std::int32_t>(std::lround(weight(at) / total * (1 << kFractionBits)));
  }
  return taps;
}

inline std::vector<Taps> compute_axis_taps(Filter filter, int length, AxisPlacement axis, int crop) {
  std::vector<Taps> all(crop);
  const double scale = length / static_cast<double>(axis.resized);
  // Pillow finds the nearest pixel by repeated addition, whose rounding decides the ties.
  double nearest = scale / 2;
  for (std::int64_t at = 0; filter == Filter::kNearest && at < axis.start; ++at) nearest += scale;
  for (std::int64_t at = std::max<std::int64_t>(axis.start, 0);
       at < std::min(axis.start + crop, axis.resized); ++at) {
    all[at - axis.start] =
        filter == Filter::kNearest
            ? Taps{std::min(static_cast<int>(nearest), length - 1), {1 << kFractionBits}}
            : compute_filter_taps(filter, (static_cast<double>(at) + 0.5) * scale, scale, length);
    nearest += scale;
  }
  return all;
}

// A weighted sum as a pixel's level, which is a byte or a float.
template <class Level, class Sum>
Level to_level(Sum sum) {
  if constexpr (std::is_same_v<Level, float>) {
    return static_cast<float>(sum) / (1 << kFractionBits);
  } else {
    return static_cast<Level>(std::clamp((sum + kHalf) >> kFractionBits, 0, 255));
  }
}

// Eight lanes. nvcc drops the attribute from any newer syntax.
typedef std::int32_t Lanes __attribute__((vector_size(32)));

// Horizontal resampling. Each weight is stored three times, so that the sum reads interleaved pixels
// contiguously.
class RowSampler {
 public:
  RowSampler(std::span<const Taps> columns, int width)
      : columns_(columns), row_(std::size_t{3} * width + kRun) {
    for (const Taps& taps : columns) {
      for (const std::int32_t weight : taps.weights) weights_.insert(weights_.end(), 3, weight);
      weights_.resize((weights_.size() + kRun - 1) / kRun * kRun);
    }
  }

  // Writes the red, the green and the blue of the row one after the other.
  template <class Level>
  void resample(const std::uint8_t* pixels, std::ptrdiff_t pixel_bytes, Level* channel_rows) {
    widen(pixels, pixel_bytes);
    const std::int32_t* weights = weights_.data();
    for (const Taps& taps : columns_) {
      const std::int32_t* const levels = &row_[std::size_t{3} * taps.first];
      Lanes sums[3] = {};
      for (std::size_t at = 0; at < 3 * taps.weights.size(); at += kRun, weights += kRun) {
        multiply_accumulate(sums[0], levels + at, weights);
        multiply_accumulate(sums[1], levels + at + kLanes, weights + kLanes);
        multiply_accumulate(sums[2], levels + at + 2 * kLanes, weights + 2 * kLanes);
      }
      const auto& [a, b, c] = sums;
      channel_rows[0] = to_level<Level>(a[0] + a[3] + a[6] + b[1] + b[4] + b[7] + c[2] + c[5]);
      channel_rows[columns_.size()] = to_level<Level>(a[1] + a[4] + a[7] + b[2] + b[5] + c[0] + c[3] + c[6]);
      channel_rows[2 * columns_.size()] =
          to_level<Level>(a[2] + a[5] + b[0] + b[3] + b[6] + c[1] + c[4] + c[7]);
      ++channel_rows;
    }
  }

 private:
  static constexpr std::size_t kLanes = 8, kRun = 3 * kLanes;

  static void multiply_accumulate(Lanes& sums, const std::int32_t* levels, const std::int32_t* weights) {
    Lanes left, right;
    std::memcpy(&left, levels, sizeof left);
    std::memcpy(&right, weights, sizeof right);
    sums += left * right;
  }

  void widen(const std::uint8_t* __restrict pixels, std::ptrdiff_t pixel_bytes) {
    std::int32_t* __restrict const row = row_.data();
    const std::size_t count = row_.size() - kRun;
    const std::size_t padded = pixel_bytes == 3 ? count / 96 * 96 : 0;  // so that -O2 vectorizes it
    for (std::size_t at = 0; at < padded; ++at) row[at] = pixels[at];
    for (std::size_t at = padded; at < count; ++at) row[at] = pixels[at / 3 * pixel_bytes + at % 3];
  }

  std::span<const Taps> columns_;
  std::vector<std::int32_t> row_;  // padded for a vector load past its end
  std::vector<std::int32_t> weights_;
};

// The row as Pillow's gray, in each of three bytes.
inline const std::uint8_t* to_gray(const std::uint8_t* pixel, std::ptrdiff_t pixel_bytes,
                                   std::span<std::uint8_t> gray) {
  for (std::size_t at = 0; at < gray.size(); at += 3) {
    const int level = (19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] + 0x8000) >> 16;
    std::fill_n(&gray[at], 3, static_cast<std::uint8_t>(level));
    pixel += pixel_bytes;
  }
  return gray.data();
}

// Fills `tensor` with normalize(channel, level).
template <class Level, class Normalize>
void resample(Pixels source, std::span<const Taps> rows, std::span<const Taps> columns,
              std::span<float> tensor, Normalize normalize) {
  using Sum = std::common_type_t<Level, std::int32_t>;
  const std::size_t height = rows.size(), width = columns.size(), channels = tensor.size() / (height * width);
  // The horizontally resampled rows, in a ring buffer as long as the vertical filter.
  std::size_t ring_rows = 1;
  for (const Taps& taps : rows) ring_rows = std::max(ring_rows, taps.weights.size());
  const std::size_t pitch = (3 * width + 15) / 16 * 16;  // full vectors, so that -O2 vectorizes the loops
  std::vector<Level> ring(ring_rows * pitch), levels(pitch);
  std::vector<std::uint8_t> gray(channels == 1 ? std::size_t{3} * source.width : 0);
  std::vector<const Level*> sources(ring_rows);
  RowSampler across(columns, source.width);
  std::ptrdiff_t ready = 0;
  for (std::size_t y = 0; y < height; ++y) {
    const Taps& taps = rows[y];
    for (std::ptrdiff_t tap = 0; tap < std::ssize(taps.weights); ++tap) {
      const std::ptrdiff_t row = taps.first + tap;
      Level* slot = &ring[row % ring_rows * pitch];
      const std::uint8_t* pixels = source.data + row * source.row_bytes;
      if (row >= ready && channels == 3) across.resample(pixels, source.pixel_bytes, slot);
      if (row >= ready && channels == 1) across.resample(to_gray(pixels, source.pixel_bytes, gray), 3, slot);
      ready = std::max(ready, row + 1);
      sources[tap] = slot;
    }
    for (std::size_t x = 0; x < pitch; x += 16) {
      Sum sums[16] = {};
      for (std::size_t tap = 0; tap < taps.weights.size(); ++tap) {
        for (int lane = 0; lane < 16; ++lane)
          sums[lane] += sources[tap][x + lane] * static_cast<Sum>(taps.weights[tap]);
      }
      for (int lane = 0; lane < 16; ++lane) levels[x + lane] = to_level<Level>(sums[lane]);
    }
    for (std::size_t channel = 0; channel < channels; ++channel) {
      float* results = &tensor[(channel * height + y) * width];
      for (std::size_t x = 0; x < width; ++x) results[x] = normalize(channel, levels[channel * width + x]);
    }
  }
}

// Runs `work` as compiled for AVX2, if the CPU has it: the x86-64 baseline has no vector multiply of int32.
#if defined(__x86_64__) && !defined(__CUDACC__)
template <class Work>
[[gnu::target("avx2"), gnu::flatten]] void with_avx2(const Work& work) {
  work();
}
template <class Work>
void run_vectorized(const Work& work) {
  __builtin_cpu_supports("avx2") ? with_avx2(work) : work();
}
#else
template <class Work>
void run_vectorized(const Work& work) {
  work();
}
#endif

}  // namespace resampling

// Fills `tensor`, which is [how.channels, how.height, how.width]. Only the pixels under the crop are
// resampled. Allocates its temporaries, and is thread-safe.
inline Status preprocess(const Preprocessing& how, Pixels source, std::span<float> tensor) {
  using namespace resampling;
  if (!source.data || source.height < 1 || source.width < 1 || source.pixel_bytes < 3) {
    return {Code::kBadArgument, "the image must have at least one pixel, of at least three bytes"};
  }
  if (how.height < 1 || how.width < 1 ||
      std::min({how.shortest_edge, how.resize_height, how.resize_width}) < 0 ||
      (how.keep_ratio && std::min(how.resize_height, how.resize_width) < 1)) {
    return {Code::kBadArgument,
            "the preprocessing must have a positive height and width, and no negative size"};
  }
  const std::size_t channels = how.channels, height = how.height, width = how.width;
  if ((channels != 1 && channels != 3) || tensor.size() != channels * height * width) {
    return {Code::kBadArgument,
            "the tensor must have channels * height * width elements, with 1 or 3 channels"};
  }
  if (!source.row_bytes) source.row_bytes = std::ptrdiff_t{source.width} * source.pixel_bytes;
  const Placement placement = get_placement(how, source.height, source.width);
  if (!how.center_crop && (placement.rows.resized != how.height || placement.columns.resized != how.width)) {
    return {Code::kBadArgument,
            "the resized image does not have the model's size, since the preprocessing does not crop: "
            "compile with the image_size that it gives, or set preprocessing.center_crop"};
  }
  const std::vector<Taps> rows = compute_axis_taps(how.filter, source.height, placement.rows, how.height);
  const std::vector<Taps> columns = compute_axis_taps(how.filter, source.width, placement.columns, how.width);

  if (!how.round_pixels) {
    const auto normalize = [&](int channel, float level) { return normalized(how, channel, level); };
    run_vectorized([&] { resample<float>(source, rows, columns, tensor, normalize); });
    return {};
  }
  float levels[3][256];
  for (int channel = 0; channel < 3; ++channel) {
    for (int level = 0; level < 256; ++level) levels[channel][level] = normalized(how, channel, level);
  }
  const auto normalize = [&](int channel, int level) { return levels[channel][level]; };
  run_vectorized([&] { resample<std::uint8_t>(source, rows, columns, tensor, normalize); });
  return {};
}

}  // namespace DIECAST_NAMESPACE

#endif
