// A source text buffer with indentation and line wrapping.
#pragma once

#include <fmt/format.h>

#include <span>
#include <string>

namespace diecast {

class Text {
 public:
  // A line that ends in { increases the indentation, and one that starts with } decreases it.
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    add(fmt::format(format, std::forward<Args>(args)...));
  }
  // Appends lines verbatim, without indentation.
  template <class... Args>
  void verbatim(fmt::format_string<Args...> format, Args&&... args) {
    text_ += fmt::format(format, std::forward<Args>(args)...);
  }
  // Does nothing after another blank line or at the start of a block.
  void blank();
  void comment(std::string_view words);
  // Appends head, the items and tail, aligning continuation lines with the first item. An item may open a
  // bracket that a later one closes.
  void list(std::string_view head, std::span<const std::string> items, std::string_view tail);

  const std::string& str() const { return text_; }

 private:
  void add(std::string_view line);

  std::string text_;
  std::size_t indent_ = 0;
};

std::string replace_all(std::string_view text, std::string_view old, std::string_view with);

// A C++ literal for exactly these bytes, or for this number as a float.
std::string to_string_literal(std::string_view bytes);
std::string to_float_literal(double value);

std::string format_bytes(double bytes);
inline std::string format_bytes(std::integral auto bytes) { return format_bytes(static_cast<double>(bytes)); }

}  // namespace diecast
