// The command line's options.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace diecast {

struct Options {
  std::filesystem::path model, weights, output, expected, attention_map;
  std::vector<std::filesystem::path> inputs;
  std::vector<std::string> settings;
  std::vector<std::int64_t> chains;
  std::optional<std::uint64_t> seed;
  std::string weights_prefix, target = "cpu", precision = "f32", stage;
  int threads = 0;
  bool json = false, profile = false, checked = false, html = false;
};

// A usage error that depends on a combination of options.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace diecast
