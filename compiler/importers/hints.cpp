#include "compiler/importers/hints.h"

namespace diecast {

std::string format_resize_options(const Description& description, std::map<std::string, std::string> values,
                                  const std::map<std::string, std::int64_t, std::less<>>& sizes) {
  const Node architecture = description.given.root()["architecture"];
  if (architecture == "vit" && (values.contains("height") || values.contains("width"))) {
    values.erase("height");
    values.erase("width");
    values["image_size"] = fmt::format("[{},{}]", sizes.at("height"), sizes.at("width"));
  }
  std::vector<std::string> options;
  for (const auto& [name, value] : values) {
    const char* const quote = std::isdigit(value[0]) ? "" : "'";
    options.push_back(
        fmt::format("--set {0}{1}{2}={3}{0}", quote, architecture == "stack" ? "counts." : "", name, value));
  }
  return fmt::format("{}", fmt::join(options, " "));
}

std::string get_empty_axis_hint(const std::string& count) {
  return count == "templates" ? "when the search found none, pass one all-zero template"
                              : "pass at least one";
}

std::string get_shape_hint(const Description& description, const std::string& key) {
  const bool is_position_table =
      description.given.root()["architecture"] == "vit" && key.contains("pos_embed");
  return fmt::format("set the sizes in {} to those that it was trained with{}", description.given.file,
                     is_position_table ? ", or give \"trained_image_size\" and \"position_resize\"" : "");
}

}  // namespace diecast
