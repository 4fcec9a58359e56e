#include "tests/random/shrink.h"

namespace diecast {

namespace {

// Every description that is one step simpler: without an entry or a key, with a smaller number, or with a
// layer replaced by its inner layers.
void list_simplifications(const Json& root, const Json::json_pointer& at, std::vector<Json>& found) {
  const Json& value = root[at];
  const auto with = [&](Json replacement) { found.emplace_back(root)[at] = std::move(replacement); };
  if (value.is_number_integer() && value > 1) {
    with(1);
    with(value.get<int>() / 2);
  }
  if (value.contains("max")) with(value["max"]);
  if (!value.is_structured()) return;
  for (const auto& [key, item] : value.items()) {
    Json without = value;
    if (value.is_object()) {
      without.erase(key);
    } else {
      const auto location = without.erase(without.begin() + std::stoi(key));
      const auto index = location - without.begin();
      if (item.contains("layers")) {
        Json opened = without;
        opened.insert(opened.begin() + index, item["layers"].begin(), item["layers"].end());
        with(opened);
      }
    }
    with(without);
  }
  for (const auto& item : value.items()) list_simplifications(root, at / item.key(), found);
}

}  // namespace

Json shrink(Json stack, const std::function<bool(const Json&)>& fails) {
  while (true) {
    std::vector<Json> candidates;
    // An earlier output makes the layers after it removable.
    for (std::size_t count = 1; count < stack["layers"].size(); ++count) {
      Json& simplified = candidates.emplace_back(stack);
      simplified["layers"].erase(simplified["layers"].begin() + static_cast<std::ptrdiff_t>(count),
                                 simplified["layers"].end());
      simplified["outputs"] = {simplified["layers"].back()["as"] = "result"};
    }
    list_simplifications(stack, Json::json_pointer(), candidates);
    const auto next = std::ranges::find_if(candidates, fails);
    if (next == candidates.end()) return stack;
    stack = *next;
  }
}

}  // namespace diecast
