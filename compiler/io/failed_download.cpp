#include "compiler/io/failed_download.h"

#include <algorithm>
#include <cctype>

#include "compiler/support/input_error.h"

namespace diecast {

void reject_failed_download(const Bytes& file) {
  if (file.size() == 0) {
    reject("{}: is empty, as after an incomplete download: download or copy it again", file.name());
  }
  std::string start = file.first(1024);
  start.erase(0, start.find_first_not_of(" \t\r\n\xef\xbb\xbf"));  // blanks and a byte order mark
  std::ranges::transform(start, start.begin(), [](unsigned char c) { return std::tolower(c); });
  if (start.starts_with("version https://git-lfs")) {
    reject("{}: is a Git LFS pointer, not the file itself: run `git lfs pull` in its repository",
           file.name());
  }
  for (const std::string_view tag : {"<!doctype", "<html", "<head", "<!--", "<?xml"}) {
    if (!start.starts_with(tag)) continue;
    reject(
        "{}: is a saved web page (HTML), not the file itself: download it by its direct link (on Hugging "
        "Face, /resolve/ in place of /blob/)",
        file.name());
  }
}

}  // namespace diecast
