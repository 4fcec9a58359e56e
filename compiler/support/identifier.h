// Users' text reaches generated code only through here.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace diecast {

// Letters, digits and single underscores, with a letter first, and no keyword or macro.
std::string to_identifier(std::string_view text);

// An identifier that can also be a global namespace and the stem of a header.
std::string to_model_identifier(std::string_view text);

// "gelu_tanh" gives "kGeluTanh".
std::string to_constant_name(std::string_view identifier);

// Allocates unique identifiers.
class Names {
 public:
  Names(std::initializer_list<std::string> reserved = {}) : used_(reserved) {}
  std::string make_unique_name(std::string_view text);
  bool has(std::string_view text) const { return used_.contains(to_identifier(text)); }
  // Calls body(), and then releases the names that it allocated.
  void with_scope(const std::function<void()>& body);

 private:
  struct Allocation {
    std::string name, stem;
    int previous_repeats;
  };

  std::vector<Allocation> history_;
  std::set<std::string> used_;
  std::map<std::string, int> repeats_;  // of each stem
};

}  // namespace diecast
