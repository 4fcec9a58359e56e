// Recognizes the files that failed downloads leave behind.
#pragma once

#include "compiler/io/bytes.h"

namespace diecast {

// Rejects an empty file, a Git LFS pointer and a saved web page, each by name. Returns otherwise.
void reject_failed_download(const Bytes& file);

}  // namespace diecast
