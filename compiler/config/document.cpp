#include "compiler/config/document.h"

#include <cmath>
#include <sstream>

namespace diecast {

namespace {

std::string dump(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string format_indented(const Json& value, const std::string& indent) {
  if (!value.is_structured()) return dump(value);
  std::vector<std::string> entries;
  std::size_t in_front = 0;
  for (const auto& [key, item] : value.items()) {
    const bool leads = key == "architecture" || key == "layer" || key == "name";
    const auto at = leads ? entries.begin() + static_cast<std::ptrdiff_t>(in_front++) : entries.end();
    entries.insert(at, (value.is_object() ? dump(key) + ": " : "") + format_indented(item, indent + "  "));
  }
  const char* brackets = value.is_object() ? "{}" : "[]";
  std::string line = fmt::format("{}{}{}", brackets[0], fmt::join(entries, ", "), brackets[1]);
  if (indent.size() + line.size() <= 110 && !indent.empty()) return line;
  return fmt::format("{}\n{}  {}\n{}{}", brackets[0], indent, fmt::join(entries, ",\n  " + indent), indent,
                     brackets[1]);
}

}  // namespace

void Document::set(std::string_view assignment) {
  const std::size_t equals = assignment.find('=');
  if (equals == assignment.npos) reject("--set {}: write it as KEY=JSON, as in --set batch=2", assignment);
  const std::string_view text = assignment.substr(equals + 1);
  Json* target = &value;
  SourceLocation* location = &locations;
  std::istringstream keys{std::string(assignment.substr(0, equals))};
  for (std::string key; std::getline(keys, key, '.');) {
    if (!target->is_object()) *target = Json::object();
    target = &(*target)[key];
    location = &location->children[key];
  }
  const bool is_word =
      !text.empty() && std::isalpha(static_cast<unsigned char>(text[0])) && !Json::accept(text);
  *target = is_word ? Json(text) : parse(fmt::format("--set {}", assignment.substr(0, equals)), text).value;
  *location = {0, 0, true, {}};
}

Node Document::root() const { return {*this, value, locations, ""}; }

Node Node::child(const Json& value, const std::string& key, std::string path) const {
  const auto location = location_->children.find(key);
  return {*document_, value, location == location_->children.end() ? *location_ : location->second,
          std::move(path)};
}

Node Node::operator[](const std::string& key) const {
  static const Json absent;
  return child(value_->contains(key) ? (*value_)[key] : absent, key, path_.empty() ? key : path_ + "." + key);
}

std::vector<Node> Node::items() const {
  if (!value_->is_array()) reject_type("a list");
  std::vector<Node> nodes;
  for (const Json& item : *value_) {
    nodes.push_back(child(item, std::to_string(nodes.size()), fmt::format("{}[{}]", path_, nodes.size())));
  }
  return nodes;
}

std::int64_t Node::integer() const {
  if (!value_->is_number() || std::trunc(real()) != real()) reject_type("an integer");
  if (std::abs(real()) > 1e15)
    reject("{} is out of range; expected a magnitude of at most 1e15", format_truncated(*value_));
  return static_cast<std::int64_t>(real());
}

double Node::real() const {
  if (!value_->is_number()) reject_type("a number");
  return value_->get<double>();
}

bool Node::flag() const {
  if (!value_->is_boolean()) reject_type("true or false");
  return value_->get<bool>();
}

std::string Node::text() const {
  if (!value_->is_string()) reject_type("a string");
  return value_->get<std::string>();
}

std::array<std::int64_t, 2> Node::pair() const {
  if (!value_->is_array()) return {integer(), integer()};
  if (value_->size() != 2) reject_type("a number or [height, width]");
  return {items()[0].integer(), items()[1].integer()};
}

void Node::reject_type(std::string_view expected) const {
  reject("got {}; expected {}", format_truncated(*value_), expected);
}

std::string Node::where() const {
  if (location_->from_option) return fmt::format("{}: --set {}", file(), path_);
  const std::string location =
      location_->line ? fmt::format("{}:{}:{}", file(), location_->line, location_->column) : file();
  return path_.empty() ? location : location + ": " + path_;
}

std::string format_truncated(const Json& value) {
  const std::string text = dump(value);
  return text.size() <= 60 ? text : text.substr(0, 57) + "...";
}

std::string format_json(const Json& value) { return format_indented(value, ""); }

}  // namespace diecast
