// JSON with a source location for each value, for error messages.
#pragma once

#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "compiler/support/input_error.h"

namespace diecast {

using Json = nlohmann::json;

struct SourceLocation {
  int line = 0, column = 0;  // zero for a value that no file holds
  bool from_option = false;  // given by --set
  std::map<std::string, SourceLocation> children;
};

class Node;

struct Document {
  std::string file;
  Json value;
  SourceLocation locations;

  // Accepts a byte order mark and comments. Rejects duplicate keys.
  static Document parse(std::string file, std::string_view text);
  static Document read(const std::filesystem::path& path);

  // Applies KEY=JSON, where dots in KEY address nested objects. A value that is not valid JSON is parsed as a
  // string.
  void set(std::string_view assignment);

  Node root() const;
};

// A value within a Document, which must outlive it.
class Node {
 public:
  Node(const Document& document, const Json& value, const SourceLocation& location, std::string path)
      : document_(&document), value_(&value), location_(&location), path_(std::move(path)) {}

  const Json& json() const { return *value_; }
  const std::string& file() const { return document_->file; }
  const SourceLocation& location() const { return *location_; }

  // Null counts as absent.
  bool has(const std::string& key) const { return value_->contains(key) && !(*value_)[key].is_null(); }
  // Whether a file or --set gave the key, and not a default.
  bool is_explicit(const std::string& key) const { return location_->children.contains(key); }
  // A null value at this node's location, if there is no such key.
  Node operator[](const std::string& key) const;
  std::vector<Node> items() const;

  // Each rejects a value of another type.
  std::int64_t integer() const;
  double real() const;
  bool flag() const;
  std::string text() const;
  std::array<std::int64_t, 2> pair() const;  // n stands for [n, n]

  bool operator==(const char* word) const { return *value_ == word; }

  template <class... Args>
  [[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) const {
    diecast::reject("{}: {}", where(), fmt::format(format, std::forward<Args>(args)...));
  }
  [[noreturn]] void reject_type(std::string_view expected) const;
  // The file, the location and the key path, as the prefix of an error message.
  std::string where() const;

 private:
  Node child(const Json& value, const std::string& key, std::string path) const;

  const Document* document_;
  const Json* value_;
  const SourceLocation* location_;
  std::string path_;
};

// On one line, truncated if it is long.
std::string format_truncated(const Json& value);

// With an object's identifying keys first, and short objects on one line.
std::string format_json(const Json& value);

}  // namespace diecast
