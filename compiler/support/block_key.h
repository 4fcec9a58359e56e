// Within a repeat, a weight's key has {} where the block's number goes.
#pragma once

#include <cstdint>
#include <string>

namespace diecast {

inline std::string format_block_key(std::string key, std::int64_t block) {
  for (std::size_t at = 0; (at = key.find("{}", at)) != std::string::npos;)
    key.replace(at, 2, std::to_string(block));
  return key;
}

// "a" and "b" give "a.b". A prefix that ends in an underscore takes no dot, as in PyTorch's in_proj_weight.
inline std::string weight_key(const std::string& prefix, const std::string& name) {
  return prefix + (prefix.ends_with('_') ? "" : ".") + name;
}

}  // namespace diecast
