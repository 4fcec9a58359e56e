#include "compiler/importers/class_attention.h"

namespace diecast {

namespace {

Json get_last_attention_name(const Description& description) {
  const Node given = description.given.root();
  if (given["architecture"] != "vit")
    reject("--attention-map expects the architecture \"vit\"; got {}",
           format_truncated(given["architecture"].json()));
  if (!given["class_token"].flag()) reject("--attention-map expects \"class_token\": true; got false");
  return fmt::format("attention.{}", given["depth"].integer() - 1);
}

}  // namespace

bool has_last_attention_output(const Description& description) {
  const std::vector<Json> outputs = description.stack.value["outputs"];
  return std::ranges::contains(outputs, get_last_attention_name(description));
}

Description add_last_attention(Description description) {
  const Json name = get_last_attention_name(description);
  std::vector<Json> outputs = description.stack.value["outputs"];
  std::erase(outputs, name);
  outputs.push_back(name);
  return apply_setting(std::move(description), "outputs=" + Json(outputs).dump());
}

std::array<std::int64_t, 2> get_patch_grid(const Description& description) {
  const auto image = description.given.root()["image_size"].pair();
  const auto patch = description.given.root()["patch_size"].pair();
  return {image[0] / patch[0], image[1] / patch[1]};
}

}  // namespace diecast
