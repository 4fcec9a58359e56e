// Reads the JSON files of other libraries, which omit default values.
#pragma once

#include "compiler/config/document.h"

namespace diecast {

inline bool is_library_config(const Json& config) {
  return config.contains("model_type") || config.contains("pretrained_cfg");
}

inline std::int64_t integer_or(const Node& value, std::int64_t otherwise) {
  if (value.json().is_null()) return otherwise;
  if (value.integer() < 0 || value.integer() > 1 << 20) value.reject_type("a number from 0 to 1048576");
  return value.integer();
}
inline bool flag_or(const Node& value, bool otherwise) {
  return value.json().is_null() ? otherwise : value.flag();
}
inline double real_or(const Node& value, double otherwise) {
  return value.json().is_null() ? otherwise : value.real();
}
inline std::string text_or(const Node& value, const std::string& otherwise) {
  return value.json().is_null() ? otherwise : value.text();
}
inline Json json_or(const Node& value, const Json& otherwise) {
  return value.json().is_null() ? otherwise : value.json();
}

// As Python's `if value:`.
inline bool is_on(const Json& value) { return !value.empty() && value != false && value != 0 && value != ""; }
inline bool is_on(const Node& value) { return is_on(value.json()); }

// The transformers class that a config was saved from; empty if it names none.
inline std::string get_class(const Node& config) {
  return is_on(config["architectures"]) ? config["architectures"].items()[0].text() : "";
}

}  // namespace diecast
