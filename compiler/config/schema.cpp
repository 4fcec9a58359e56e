// Reads as much of JSON Schema as models/schema.json uses.
#include "compiler/config/schema.h"

#include <llvm/ADT/StringRef.h>

#include "compiler/support/embedded.h"

namespace diecast {

namespace {

const Json& get_schema() {
  static const Json parsed = Json::parse(get_embedded_files().at("models/schema.json"));
  return parsed;
}

const Json& resolve_reference(const Json& rule) {
  const Json* target = &rule;
  while (target->contains("$ref"))
    target = &get_schema().at(Json::json_pointer((*target)["$ref"].get<std::string>().substr(1)));
  return *target;
}

// The edit distance from `choice` to `typed`; empty if it is too large for a typo.
std::optional<std::size_t> get_edit_distance(const std::string& typed, const std::string& choice) {
  const std::size_t edits = llvm::StringRef(typed).edit_distance_insensitive(choice, true, 3);
  const bool swaps_letters = edits == 2 && std::ranges::is_permutation(typed, choice);
  const std::size_t count = swaps_letters ? 1 : edits;
  const std::size_t plausible = std::min<std::size_t>(2, std::max(typed.size(), choice.size()) / 4);
  return count <= plausible || swaps_letters ? std::optional(count) : std::nullopt;
}

// Returns `did you mean "x"?` if `word` is a typo for exactly one choice, and otherwise lists all choices.
std::string format_suggestion(const Json& word, const std::vector<Json>& choices) {
  std::map<std::size_t, std::vector<Json>> by_distance;
  for (const Json& choice : choices) {
    if (!word.is_string() || !choice.is_string()) continue;
    if (const std::optional<std::size_t> count = get_edit_distance(word, choice))
      by_distance[*count].push_back(choice);
  }
  if (!by_distance.empty() && by_distance.begin()->second.size() == 1)
    return fmt::format("did you mean {}?", format_truncated(by_distance.begin()->second[0]));
  std::vector<std::string> all;
  std::ranges::transform(choices, std::back_inserter(all), format_truncated);
  return fmt::format("use one of {}", fmt::join(all, ", "));
}

// Follows anyOf to the rules that have a type.
std::vector<const Json*> list_alternatives(const Json& rule) {
  if (!resolve_reference(rule).contains("anyOf")) return {&resolve_reference(rule)};
  std::vector<const Json*> all;
  for (const Json& option : resolve_reference(rule)["anyOf"])
    std::ranges::copy(list_alternatives(option), std::back_inserter(all));
  return all;
}

std::string format_rule(const Json& rule) {
  static const std::map<Json, std::string> type_names = {
      {"integer", "an integer"}, {"number", "a number"}, {"boolean", "true or false"},
      {"string", "a string"},    {"array", "a list"},    {"object", "an object"},
      {"null", "null"}};
  if (rule.contains("const")) return format_truncated(rule["const"]);
  return rule.contains("/properties/max"_json_pointer) ? R"({"max": N})" : type_names.at(rule["type"]);
}

Json validate_value(const Node& node, const Json& rule);

Json validate_object(const Node& node, const Json& rule) {
  static const Json none = Json::object();
  const Json& properties = rule.contains("properties") ? rule["properties"] : none;
  Json result = Json::object();
  for (const auto& [key, value] : node.json().items()) {
    if (!properties.contains(key) && rule["additionalProperties"] == false) {
      std::vector<Json> keys;
      for (const auto& known : properties.items()) keys.emplace_back(known.key());
      node[key].reject("unknown key; {}", format_suggestion(key, keys));
    }
    result[key] =
        validate_value(node[key], properties.contains(key) ? properties[key] : rule["additionalProperties"]);
  }
  for (const Json& key : rule.value("required", Json::array())) {
    if (!result.contains(key)) node.reject("the key {} is missing; add it", format_truncated(key));
  }
  for (const auto& [key, property] : properties.items()) {
    if (!result.contains(key) && property.contains("default")) {
      result[key] = validate_value(Document{node.file(), property["default"], {}}.root(), property);
    }
  }
  return result;
}

void check_range(const Node& node, double value, const Json& rule, const char* min_key, const char* max_key,
                 std::string_view unit) {
  if (rule.contains(min_key) && value < rule[min_key].get<double>()) {
    node.reject("got {}{}; expected at least {}", value, unit, format_truncated(rule[min_key]));
  }
  if (rule.contains(max_key) && value > rule[max_key].get<double>()) {
    node.reject("got {}{}; expected at most {}", value, unit, format_truncated(rule[max_key]));
  }
}

Json validate_with_rule(const Node& node, const Json& rule) {
  const Json& value = node.json();
  if (value.is_object()) return validate_object(node, rule);
  if (value.is_array()) {
    check_range(node, static_cast<double>(value.size()), rule, "minItems", "maxItems", " entries");
    Json result = Json::array();
    for (const Node& item : node.items()) result.push_back(validate_value(item, rule["items"]));
    return result;
  }
  if (value.is_string())
    check_range(node, static_cast<double>(node.text().size()), rule, "minLength", "maxLength", " characters");
  if (value.is_number()) check_range(node, node.real(), rule, "minimum", "maximum", "");
  return rule["type"] == "integer" ? Json(node.integer()) : value;
}

// Selects the oneOf alternative that the object's discriminator key names.
const Json& select_rule(const Node& node, const Json& rule) {
  if (!node.json().is_object()) node.reject_type("an object");
  const std::string key = rule["discriminator"]["propertyName"];
  std::vector<Json> kinds;
  for (const Json& option : rule["oneOf"]) {
    kinds.push_back(resolve_reference(option)["properties"][key]["const"]);
    if (kinds.back() == node[key].json()) return option;
  }
  if (!node.has(key)) node.reject("the key \"{}\" is missing; {}", key, format_suggestion({}, kinds));
  node[key].reject("{} is unknown; {}", format_truncated(node[key].json()),
                   format_suggestion(node[key].json(), kinds));
}

Json validate_value(const Node& node, const Json& unresolved) {
  const Json &rule = resolve_reference(unresolved), &value = node.json();
  if (rule.contains("oneOf")) return validate_value(node, select_rule(node, rule));
  if (rule.contains("const") || rule.contains("enum")) {
    const std::vector<Json> choices = rule.contains("enum") ? rule["enum"] : Json::array({rule["const"]});
    const auto choice = std::ranges::find(choices, value);
    if (choice == choices.end())
      node.reject("this release does not know {}; {}", format_truncated(value),
                  format_suggestion(value, choices));
    return *choice;
  }
  std::vector<std::string> expected;
  for (const Json* option : list_alternatives(rule)) {
    const Json& type = (*option)["type"];
    const bool has_type = type == value.type_name() || (type == "integer" && value.is_number());
    if (has_type && option->value("const", value) == value) return validate_with_rule(node, *option);
    expected.push_back(format_rule(*option));
  }
  node.reject_type(fmt::format("{}", fmt::join(expected, " or ")));
}

Json remove_defaults(const Json& value, const Json& unresolved) {
  const Json& rule = resolve_reference(unresolved);
  const Document document{"", value, {}};
  if (rule.contains("oneOf")) return remove_defaults(value, select_rule(document.root(), rule));
  Json result = value;
  if (rule.contains("items")) {
    for (Json& item : result) item = remove_defaults(item, rule["items"]);
  }
  if (!rule.contains("properties")) return result;
  for (const auto& [key, property] : rule["properties"].items()) {
    if (!result.contains(key)) continue;
    result[key] = remove_defaults(result[key], property);
    if (property.contains("default") && result[key] == property["default"]) result.erase(key);
  }
  return result;
}

}  // namespace

Json remove_defaults(const Json& description) { return remove_defaults(description, get_schema()); }

void validate_and_apply_defaults(Document& description) {
  description.value = validate_value(description.root(), get_schema());
}

}  // namespace diecast
