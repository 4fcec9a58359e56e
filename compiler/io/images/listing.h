// The images in a directory.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace diecast {

struct Listing {
  std::vector<std::string> images;  // a path takes several times the memory of its string
  std::vector<std::string> others;  // files that are not images, and whatever is hidden
};

// Recursive, following links, in order of relative path. Unreadable entries are among `images`.
Listing list_images(const std::filesystem::path& directory);

}  // namespace diecast
