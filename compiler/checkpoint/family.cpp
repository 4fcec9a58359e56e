#include "compiler/checkpoint/family.h"

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Regex.h>

#include <cmath>

#include "compiler/checkpoint/checkpoint.h"
#include "compiler/config/library_config.h"
#include "compiler/support/embedded.h"

namespace diecast {

namespace {

using Setting = RuleContext::Setting;

constexpr llvm::StringRef kFamilyDirectory = "compiler/importers/families/";

// Merges objects, concatenates lists, and replaces any other value.
void extend(Json& base, const Json& more) {
  for (const auto& [key, value] : more.items()) {
    if (key == "defaults" && base.contains(key)) {
      base[key].update(value);
    } else if (value.is_object() && base.contains(key)) {
      extend(base[key], value);
    } else if (value.is_array() && base.contains(key)) {
      base[key].insert(base[key].end(), value.begin(), value.end());
    } else {
      base[key] = value;
    }
  }
}

Json read_family(const std::string& stem) {
  const std::string_view text = get_embedded_files().at(kFamilyDirectory.str() + stem + ".json");
  Json declared = Json::parse(text, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  declared["declares_match_conditions"] = declared.contains("/weights/match_conditions"_json_pointer);
  if (!declared.contains("extends")) return declared;
  Json family = read_family(declared["extends"]);
  for (const char* names : {"model_types", "architectures"}) family.erase(names);
  extend(family, declared);
  return family;
}

Json expect_same_type(const Json& usual, const Node& given) {
  if (given.json().is_null()) return usual.is_boolean() ? Json(false) : Json();
  if (usual.is_boolean()) return given.flag();
  if (usual.is_string()) return given.text();
  if (usual.is_array()) return given.pair();
  if (usual.is_number() && std::abs(given.real()) > 1e9) given.reject_type("a number up to 1e9");
  return given.json();
}

bool matches_pattern(const Json& value, const Json& pattern) {
  if (pattern.is_boolean()) return is_on(value) == pattern;
  if (pattern.is_string()) return value.is_string() && matches_any(Json::array({pattern}), value);
  return value == pattern;
}

double get_positive_number(const Setting& fact) {
  if (!fact.value.is_number() || fact.value <= 0) fact.location.reject_type("a number above 0");
  return fact.value;
}

Setting evaluate(const Json& expression, const RuleContext& rule_context);

// Empty if `name` is not an operation.
std::optional<Setting> apply_operation(const std::string& name, const Json& operands,
                                       const RuleContext& rule_context) {
  using Arithmetic = double (*)(double, double);
  static const std::map<std::string, Arithmetic> arithmetic = {
      {"product", [](double a, double b) { return std::floor(a * b); }},
      {"quotient", [](double a, double b) { return std::floor(a / b); }},
      {"round_up", [](double a, double b) { return std::ceil(a / b) * b; }}};
  if (name != "first" && name != "choose" && !arithmetic.contains(name)) return std::nullopt;
  const Setting left = evaluate(operands[0], rule_context);
  const Setting right = evaluate(operands[1], rule_context);
  if (name == "first") return is_on(left.value) ? left : right;
  if (name == "choose") {
    if (left.value.is_string() && right.value.contains(left.value))
      return Setting{right.value[left.value], left.location};
    std::vector<std::string> choices;
    for (const auto& choice : right.value.items()) choices.push_back(format_truncated(choice.key()));
    left.location.reject("Diecast does not support {}; supported values are {}", format_truncated(left.value),
                         fmt::join(choices, ", "));
  }
  return Setting{arithmetic.at(name)(get_positive_number(left), get_positive_number(right)), left.location};
}

Setting evaluate(const Json& expression, const RuleContext& rule_context) {
  if (expression.is_string() && expression.get<std::string>().starts_with('$'))
    return rule_context[expression.get<std::string>().substr(1)];
  if (expression.is_object() && expression.size() == 1) {
    if (std::optional<Setting> result =
            apply_operation(expression.begin().key(), expression.front(), rule_context))
      return *result;
  }
  Json value = expression;
  if (value.is_structured()) {
    for (Json& part : value) part = evaluate(part, rule_context).value;
  }
  return {value, rule_context.config};
}

}  // namespace

const std::map<std::string, Json>& families() {
  static const std::map<std::string, Json> all = [] {
    std::map<std::string, Json> read;
    for (const auto& [path, text] : get_embedded_files()) {
      llvm::StringRef stem = path;
      if (stem.consume_front(kFamilyDirectory) && stem.consume_back(".json"))
        read[stem.str()] = read_family(stem.str());
    }
    return read;
  }();
  return all;
}

const Json* find_family(const std::string& name, const char* key) {
  for (const auto& [stem, family] : families()) {
    if (family.contains(key) && matches_any(family[key], name)) return &family;
  }
  return nullptr;
}

bool matches_any(const Json& patterns, const std::string& text) {
  return std::ranges::any_of(patterns, [&](const Json& pattern) {
    return llvm::Regex("^(" + pattern.get<std::string>() + ")$").match(text);
  });
}

Node RuleContext::nothing() {
  static const Document empty;
  return empty.root();
}

Setting RuleContext::operator[](const std::string& key) const {
  llvm::StringRef name = key;
  if (name.consume_front("has ")) {
    const std::string* found = find_key(tensors, name.str());
    return {found ? tensors.at(*found).shape.size() : 0, config};
  }
  const Node& owner = name.consume_front("top.") ? top : config;
  const Node location = owner[name.str()];
  if (derived.contains(key)) return {derived[key], location};
  const Json& usual = defaults.at(key);
  return {owner.json().contains(name.str()) ? expect_same_type(usual, location) : usual, location};
}

bool RuleContext::meet(const Json& condition) const {
  if (condition.is_array()) return std::ranges::any_of(condition, [&](const Json& one) { return meet(one); });
  bool all_fit = true;
  for (const auto& [key, pattern] : condition.items())
    all_fit &= matches_pattern((*this)[key].value, pattern);
  return all_fit;
}

Json RuleContext::apply(const Json& rules) const {
  Json result = Json::object();
  for (const Json& rule : rules) {
    if (rule.contains("if") && !meet(rule["if"])) continue;
    if (rule.contains("unless") && meet(rule["unless"])) continue;
    const Json causes = rule.value("reject", Json::object());
    for (const auto& [key, cause] : causes.items()) {
      const Setting fact = (*this)[key];
      if (is_on(fact.value))
        fact.location.reject("{} (got {})", cause.get<std::string>(), format_truncated(fact.value));
    }
    if (rule.contains("set")) result.merge_patch(evaluate(rule["set"], *this).value);
    if (rule.contains("add")) extend(result, rule["add"]);
  }
  return result;
}

double head_width(const Setting& dim, const Setting& heads) {
  const double width = get_positive_number(dim) / get_positive_number(heads);
  if (width != std::floor(width))
    heads.location.reject("{} heads do not divide the width {}; correct the config",
                          format_truncated(heads.value), format_truncated(dim.value));
  return width;
}

}  // namespace diecast
