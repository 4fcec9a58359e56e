// Escapes users' text for a terminal.
#pragma once

#include <algorithm>
#include <string>

namespace diecast {

// Control characters in a label, a key or a file's name would be commands to the terminal.
inline std::string to_printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 127; }, '?');
  return text;
}

}  // namespace diecast
