// File names in text formats. A name is any byte string; each encoding keeps distinct names distinct.
#pragma once

#include <string>
#include <string_view>

namespace diecast {

// As Python's os.fsdecode: a byte that is not UTF-8 becomes the lone surrogate U+DC00 + byte.
std::u32string decode_file_name(std::string_view name);

// A JSON string of decode_file_name(name).
std::string quote_as_json(std::string_view name);

// For a line or a table cell. Writes \xNN for each byte of a backslash, a double quote, a control character,
// a line separator, invalid UTF-8, and a first character that would start a spreadsheet formula.
std::string escape_file_name(std::string_view name);

// One argument of a POSIX shell command.
std::string quote_for_shell(std::string_view name);

}  // namespace diecast
