#include "compiler/config/preprocessing.h"

#include <cmath>

namespace diecast {

namespace {

std::array<float, 3> parse_per_channel(const Node& list, double least) {
  const std::vector<Node> items = list.items();
  if (items.size() == 2) list.reject_type("one number, or one for each of three channels");
  std::array<float, 3> values{};
  for (std::size_t i = 0; i < 3; ++i) {
    const Node& item = items[i % items.size()];
    if (!(item.real() >= least && item.real() <= 1e6))
      item.reject_type(fmt::format("a number from {} to 1e6", least));
    values[i] = static_cast<float>(item.real());
  }
  return values;
}

}  // namespace

std::optional<Preprocessing> get_preprocessing(const Node& stack) {
  const std::vector<Node> inputs = stack["inputs"].items();
  if (!stack.has("preprocessing") || inputs.size() != 1 || inputs[0]["type"] != "image") return std::nullopt;
  const auto size = [&](int axis) {
    const Node entry = inputs[0]["shape"].items().at(axis);
    return static_cast<int>((entry.json().is_string() ? stack["counts"][entry.text()] : entry).integer());
  };
  if (size(1) != 1 && size(1) != 3) return std::nullopt;

  const Node settings = stack["preprocessing"], resize = settings["resize"];
  Preprocessing how{size(2), size(3)};
  const auto crop =
      settings.has("crop") ? settings["crop"].pair() : std::array<std::int64_t, 2>{how.height, how.width};
  const auto rescale_length = [](std::int64_t length, std::int64_t new_size, std::int64_t old_size) {
    const double scaled = static_cast<double>(length * new_size) / static_cast<double>(old_size);
    return static_cast<int>(std::lround(std::clamp(scaled, 1.0, 1e7)));
  };
  how.keep_ratio = settings["keep_ratio"].flag();
  if (how.keep_ratio && !resize.json().is_array())
    settings["keep_ratio"].reject(
        "this key requires a \"resize\" of [height, width]; add one, or remove the key");
  if (resize.json().is_array()) {
    how.resize_height = rescale_length(resize.pair()[0], how.height, crop[0]);
    how.resize_width = rescale_length(resize.pair()[1], how.width, crop[1]);
  } else if (settings.has("resize") && how.height * crop[1] == how.width * crop[0]) {
    how.shortest_edge = rescale_length(resize.integer(), how.height, crop[0]);
  } else if (settings.has("resize")) {
    // For another aspect ratio, the image covers the new size plus the crop margin.
    const std::int64_t shortest_crop_edge = std::min(crop[0], crop[1]);
    how.resize_height = rescale_length(resize.integer(), how.height, shortest_crop_edge);
    how.resize_width = rescale_length(resize.integer(), how.width, shortest_crop_edge);
    how.keep_ratio = true;
  }
  how.filter =
      std::ranges::find(kFilters, std::string_view(settings["filter"].text()), &NamedFilter::name)->filter;
  how.crop_rounding = settings["crop_rounding"] == "down" ? CropRounding::kDown : CropRounding::kToEven;
  how.rescale = settings["rescale"].real();
  how.mean = parse_per_channel(settings["mean"], -1e6);
  how.std = parse_per_channel(settings["std"], 1e-6);
  how.channels = size(1);
  how.center_crop = settings["center_crop"].flag();
  how.round_pixels = settings["round_pixels"].flag();
  const auto is_uniform = [](const std::array<float, 3>& values) {
    return std::ranges::count(values, values[0]) == 3;
  };
  if (how.channels == 1 && !(is_uniform(how.mean) && is_uniform(how.std))) return std::nullopt;
  return how;
}

}  // namespace diecast
