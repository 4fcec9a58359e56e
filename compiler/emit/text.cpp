#include "compiler/emit/text.h"

#include <llvm/ADT/StringExtras.h>

#include <cctype>
#include <sstream>
#include <utility>

namespace diecast {

namespace {
constexpr std::size_t kColumns = 110;
}

void Text::add(std::string_view line) {
  if (line.starts_with('}')) indent_ -= 2;
  text_.append(indent_, ' ').append(line) += '\n';
  if (line.ends_with('{')) indent_ += 2;
}

void Text::blank() {
  if (!text_.ends_with("\n\n") && !text_.ends_with("{\n")) text_ += '\n';
}

void Text::comment(std::string_view words) {
  std::istringstream stream{std::string(words)};
  std::string current = "//";
  for (std::string word; stream >> word; current += " " + word) {
    if (indent_ + current.size() + 1 + word.size() > kColumns) add(std::exchange(current, "//"));
  }
  add(current);
}

void Text::list(std::string_view head, std::span<const std::string> items, std::string_view tail) {
  std::string all(head);
  std::size_t column = indent_ + head.size();
  std::vector<std::size_t> margins = {column < kColumns / 2 ? column : indent_ + 4};
  for (std::size_t i = 0; i < items.size(); ++i) {
    const std::string item = items[i] + std::string(i + 1 < items.size() ? "," : tail);
    const bool wraps = i > 0 && column + 1 + item.size() > kColumns;
    all += (wraps ? "\n" + std::string(margins.back(), ' ') : i > 0 ? " " : "") + item;
    const std::size_t start = wraps ? margins.back() : column + (i > 0);
    column = start + item.size();
    for (const auto [at, c] : llvm::enumerate(items[i])) {
      if (c == '(' || c == '{') margins.push_back(start + at + 1);
      if (c == ')' || c == '}') margins.pop_back();
    }
  }
  add(items.empty() ? all.append(tail) : all);
}

std::string replace_all(std::string_view text, std::string_view old, std::string_view with) {
  return llvm::join(llvm::split(text, old), with);
}

std::string to_string_literal(std::string_view bytes) {
  std::string literal = "\"";
  for (const unsigned char c : bytes) {
    const bool is_printable = c < 128 && (std::isalnum(c) || c == '_' || c == '.' || c == '-' || c == ' ');
    literal += is_printable ? std::string(1, static_cast<char>(c)) : fmt::format("\\{:03o}", c);
  }
  return literal + '"';
}

std::string to_float_literal(double value) {
  const std::string digits = fmt::format("{}", static_cast<float>(value));
  return digits + (digits.find_first_of(".e") == std::string::npos ? ".0f" : "f");
}

std::string format_bytes(double bytes) {
  int power = 0;
  for (; bytes >= 1024 && power < 4; ++power) bytes /= 1024;
  return power == 0 ? fmt::format("{:.0f} B", bytes) : fmt::format("{:.1f} {}iB", bytes, " KMGT"[power]);
}

}  // namespace diecast
