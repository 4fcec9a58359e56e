#include "tests/random/corrupt.h"

#include "tests/random/generator.h"

namespace diecast {

namespace {

using Pointer = Json::json_pointer;

Pointer pick_location(const Json& description, std::mt19937& engine) {
  const Json leaves = description.flatten();
  Pointer location(std::next(leaves.begin(), static_cast<int>(engine() % leaves.size())).key());
  return engine() % 6 ? location : location.parent_pointer();
}

// The layer that contains a JSON pointer's target, or else the root.
Pointer find_enclosing_layer(Pointer location) {
  const auto is_list = [](const Pointer& list) { return !list.empty() && list.back() == "layers"; };
  while (!location.empty() && !is_list(location.parent_pointer())) location.pop_back();
  return location;
}

}  // namespace

Json corrupt(Json description, std::mt19937& engine) {
  static const Json awkward = Json::parse(
      R"([0, 1, 2, 3, 7, -1, 0.5, 1000, 1048576, 1e300, null, true, false, "", "x", "index", "t1", "{}", "batch",
          [], {}, [1, 1048576], {"max": 1}, {"max": 3}, {"max": 1048576}])");
  const Pointer location = pick_location(description, engine), layer = find_enclosing_layer(location);
  if (location.empty()) return description;
  Json &parent = description[location.parent_pointer()], &list = description[layer.parent_pointer()];
  const bool in_layer = !layer.empty() && list.is_array() && description[layer].is_object();
  const unsigned choice = engine() % 10;
  if (choice == 0 && parent.is_object()) {
    parent.erase(location.back());
  } else if (choice == 1) {
    description[location] = Json(description[pick_location(description, engine)]);
  } else if (choice == 2 && in_layer) {
    list.erase(std::stoi(layer.back()));
  } else if (choice == 3 && in_layer) {
    const Json donor = engine() % 2 ? description : generate_random_stack(engine());
    list.insert(list.begin() + std::stoi(layer.back()),
                donor[find_enclosing_layer(pick_location(donor, engine))]);
  } else if (choice == 4 && in_layer) {
    description[layer][engine() % 2 ? "from" : "as"] = engine() % 2 ? "x" : fmt::format("t{}", engine() % 9);
  } else {
    description[location] = awkward[engine() % awkward.size()];
  }
  return description;
}

}  // namespace diecast
