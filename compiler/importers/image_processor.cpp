// transformers' image processors. Their defaults are in families/.
#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Regex.h>

#include "compiler/config/preprocessing.h"
#include "compiler/importers/model_directory.h"

namespace diecast {

namespace {

// The keys in which a processor differs from the library's base class.
const Json& get_defaults(const Node& processor, const Json& family) {
  static const llvm::Regex suffix("(imageprocessor(fast|pil)?|featureextractor)$");
  const Node type =
      processor[processor.has("image_processor_type") ? "image_processor_type" : "feature_extractor_type"];
  const std::string name = type.json().is_null() ? family["config"]["processor"].get<std::string>()
                                                 : suffix.sub("", llvm::StringRef(type.text()).lower());
  for (const auto& [stem, other] : families()) {
    if (other.contains("processors") && other["processors"].contains(name)) return other["processors"][name];
  }
  throw PreprocessingError(type, "Diecast does not reproduce " + format_truncated(type.json()));
}

// A size is a number, [height, width], or an object that names them.
Json get_size(const Node& size, const Json& otherwise, bool number_is_square) {
  if (size.json().is_null()) return otherwise;
  if (!size.json().is_object())
    return number_is_square || size.json().is_array() ? Json(size.pair()) : Json(size.integer());
  for (const char* limit : {"longest_edge", "max_height", "max_width"}) {
    if (size.has(limit)) throw PreprocessingError(size[limit], "Diecast does not resize images to a limit");
  }
  if (size.has("shortest_edge")) return size["shortest_edge"].integer();
  return {size["height"].integer(), size["width"].integer()};
}

Json expand_per_channel(const Node& values, const Json& otherwise) {
  const Json list = json_or(values, otherwise);
  return list.is_array() ? list : Json::array({list});
}

}  // namespace

Json describe_image_processor(const Node& processor, const Json& family) {
  const Json& defaults = get_defaults(processor, family);
  // The library takes a null as false, and not as the default.
  const auto is_set = [&](const char* key, bool otherwise) {
    return processor.json().contains(key) ? is_on(processor[key]) : defaults.value(key, otherwise);
  };
  if (is_set("auto_map", false))
    throw PreprocessingError(processor["auto_map"],
                             "the processor uses custom code, which Diecast does not run");
  const std::int64_t filter = integer_or(processor["resample"], defaults["resample"]);
  if (filter >= std::ssize(kFilters))
    processor["resample"].reject("got {}; expected a Pillow filter from 0 to {}", filter,
                                 std::size(kFilters) - 1);

  Json result = {
      {"filter", kFilters[filter].name}, {"resize", nullptr}, {"rescale", 1}, {"mean", {0}}, {"std", {1}}};
  if (defaults.contains("resizes_floats")) result["round_pixels"] = false;
  Json& resize = result["resize"];
  if (is_set("do_resize", true))
    resize = get_size(processor["size"], defaults["size"], is_set("default_to_square", false));
  if (is_set("use_square_size", false)) {
    if (resize != 224)
      throw PreprocessingError(processor["use_square_size"],
                               "releases of transformers disagree on this size");
    resize = {224, 224};
  }
  if (is_set("do_center_crop", false)) {
    result["crop"] = get_size(processor["crop_size"], {224, 224}, true);
  } else if (resize.is_array()) {
    result["crop"] = resize;
  } else {
    result["center_crop"] = false;
  }
  const Json cropped = result.value("crop", Json());
  if (is_set("do_pad", false) && get_size(processor["pad_size"], cropped, true) != cropped)
    throw PreprocessingError(processor["do_pad"], "Diecast does not pad images");
  if (is_set("do_rescale", true)) result["rescale"] = real_or(processor["rescale_factor"], 1.0 / 255);
  if (is_set("do_normalize", true)) {
    result["mean"] = expand_per_channel(processor["image_mean"], defaults.value("image_mean", Json(0.5)));
    result["std"] = expand_per_channel(processor["image_std"], defaults.value("image_std", Json(0.5)));
  }
  return result;
}

}  // namespace diecast
