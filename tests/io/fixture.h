#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <numeric>

#include "compiler/io/files.h"
#include "compiler/io/tensors/tensors.h"
#include "compiler/support/input_error.h"

namespace diecast {

namespace fs = std::filesystem;

inline fs::path sample(const fs::path& name) { return SAMPLES / name; }

inline std::string contents(const fs::path& path) { return read_text(path, 1 << 24); }

inline std::vector<float> get_values(const StoredTensor& tensor) {
  std::vector<float> values(std::accumulate(tensor.shape.begin(), tensor.shape.end(), 1L, std::multiplies()));
  tensor.read_floats(values);
  return values;
}

inline auto rejects(const std::string& words) {
  return testing::ThrowsMessage<InputError>(testing::HasSubstr(words));
}

// Runs each test in a new, empty directory.
class TemporaryDirectoryTest : public testing::Test {
 protected:
  TemporaryDirectoryTest() { fs::current_path(::mkdtemp(directory_.data())); }
  ~TemporaryDirectoryTest() override {
    fs::current_path(before_);
    fs::remove_all(directory_);
  }

  static fs::path put(const fs::path& name, std::string_view bytes) {
    std::ofstream(name, std::ios::binary) << bytes;
    return name;
  }

 private:
  fs::path before_ = fs::current_path();
  std::string directory_ = fs::temp_directory_path() / "diecast-files-XXXXXX";
};

}  // namespace diecast
