// The model families: one file each in families/, whose form docs/families.md gives.
#pragma once

#include "compiler/config/document.h"
#include "compiler/io/tensors/tensors.h"

namespace diecast {

// Indexed by file stem, with inheritance resolved.
const std::map<std::string, Json>& families();

// The family with a pattern for `name` in its list `key`; null if there is none.
const Json* find_family(const std::string& name, const char* key);

// Whether one of the regular expressions matches the entire text.
bool matches_any(const Json& patterns, const std::string& text);

// The inputs of a family's rules.
struct RuleContext {
  const TensorFile& tensors;
  Json derived = Json::object();   // these hide the keys of the config
  Json defaults = Json::object();  // for each key of the config that the rules read
  Node config = nothing();
  Node top = nothing();  // the entire file, of which `config` may be a member

  // A value, and the node at which errors about it are reported.
  struct Setting {
    Json value;
    Node location;
  };
  // Rejects a value in the config that has another type than its default.
  Setting operator[](const std::string& key) const;

  bool meet(const Json& condition) const;

  // Applies the rules in order, and returns the resulting object.
  Json apply(const Json& rules) const;

  static Node nothing();
};

// Rejects heads that do not divide the width.
double head_width(const RuleContext::Setting& dim, const RuleContext::Setting& heads);

}  // namespace diecast
