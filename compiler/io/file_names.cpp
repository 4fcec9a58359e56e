#include "compiler/io/file_names.h"

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/ConvertUTF.h>

namespace diecast {
namespace {

constexpr char32_t kSurrogateBase = 0xdc00;

// Calls visit(code point, its bytes) for each character.
void for_each_code_point(std::string_view name, llvm::function_ref<void(char32_t, std::string_view)> visit) {
  while (!name.empty()) {
    const auto* const begin = reinterpret_cast<const llvm::UTF8*>(name.data());
    const llvm::UTF8* next = begin;
    llvm::UTF32 point = 0;
    const bool is_valid = llvm::convertUTF8Sequence(&next, begin + name.size(), &point,
                                                    llvm::strictConversion) == llvm::conversionOK;
    const std::size_t size = is_valid ? next - begin : 1;
    visit(is_valid ? point : kSurrogateBase + *begin, name.substr(0, size));
    name.remove_prefix(size);
  }
}

// Inside quotes or in a table, these would end the field or the line, or would not be valid text.
bool needs_escape(char32_t point) {
  const bool is_control = point < 0x20 || (point >= 0x7f && point < 0xa0);
  const bool is_invalid_byte = point >= kSurrogateBase && point <= kSurrogateBase + 0xff;
  return is_control || is_invalid_byte || point == '"' || point == '\\' || point == 0x2028 || point == 0x2029;
}

}  // namespace

std::u32string decode_file_name(std::string_view name) {
  std::u32string points;
  for_each_code_point(name, [&](char32_t point, std::string_view) { points.push_back(point); });
  return points;
}

std::string quote_as_json(std::string_view name) {
  std::string quoted = "\"";
  for_each_code_point(name, [&](char32_t point, std::string_view bytes) {
    if (point == '"' || point == '\\') {
      quoted += fmt::format("\\{}", bytes);
    } else if (needs_escape(point)) {
      quoted += fmt::format("\\u{:04x}", static_cast<std::uint32_t>(point));
    } else {
      quoted += bytes;
    }
  });
  return quoted + '"';
}

std::string escape_file_name(std::string_view name) {
  std::string escaped;
  for_each_code_point(name, [&](char32_t point, std::string_view bytes) {
    const bool starts_formula = escaped.empty() && std::u32string_view(U"=+-@").contains(point);
    if (starts_formula || needs_escape(point)) {
      for (const unsigned char byte : bytes) escaped += fmt::format("\\x{:02x}", byte);
    } else {
      escaped += bytes;
    }
  });
  return escaped;
}

std::string quote_for_shell(std::string_view name) {
  const auto is_shell_safe = [](char byte) {
    return llvm::isAlnum(byte) || std::string_view("_-./").contains(byte);
  };
  if (!name.empty() && llvm::all_of(name, is_shell_safe)) return std::string(name);
  return "'" + llvm::join(llvm::split(name, '\''), R"('\'')") + "'";
}

}  // namespace diecast
