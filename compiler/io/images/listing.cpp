#include "compiler/io/images/listing.h"

#include <algorithm>
#include <set>

#include "compiler/io/files.h"
#include "compiler/io/images/image.h"
#include "compiler/support/input_error.h"

namespace diecast {
namespace {

namespace fs = std::filesystem;

// An entry whose type cannot be determined counts as an image, so that the job reports it as a failure.
bool may_be_image(const fs::path& path) try { return is_image(path); } catch (const std::runtime_error&) {
  return true;
}

// `ancestors` has the canonical paths of the enclosing directories, so that a link to one ends the recursion.
std::error_code add_directory(const fs::path& directory, std::set<fs::path> ancestors, Listing& listing) {
  std::error_code error;
  if (!ancestors.insert(fs::canonical(directory, error)).second || error) return error;
  std::vector<std::string> sorted;
  for (const fs::path& path : fs::directory_iterator(directory, error)) sorted.push_back(path);
  std::ranges::sort(sorted);
  for (std::string& name : sorted) {
    const fs::path path = name;
    // Hidden ones hold thumbnails, notebooks' checkpoints and macOS's attributes.
    if (path.filename().native().starts_with('.')) {
      listing.others.push_back(std::move(name));
    } else if (!is_existing_directory(path)) {
      (may_be_image(path) ? listing.images : listing.others).push_back(std::move(name));
    } else if (add_directory(path, ancestors, listing)) {
      listing.images.push_back(std::move(name));
    }
  }
  return error;
}

}  // namespace

Listing list_images(const fs::path& directory) {
  Listing listing;
  if (const std::error_code error = add_directory(directory, {}, listing))
    reject("{}: cannot be listed ({}): check its permissions", directory.string(), error.message());
  return listing;
}

}  // namespace diecast
