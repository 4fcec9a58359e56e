#include "compiler/host/cache.h"

#include <fcntl.h>
#include <llvm/ADT/SmallString.h>
#include <llvm/Support/CachePruning.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/xxhash.h>
#include <sys/stat.h>

#include "compiler/io/files.h"
#include "compiler/support/input_error.h"

namespace diecast {

namespace fs = std::filesystem;

namespace {

constexpr uint64_t kCacheBytes = 1 << 30;

void prune(const fs::path& cache) {
  llvm::CachePruningPolicy policy;
  policy.Interval = std::chrono::seconds(0);
  policy.Expiration = std::chrono::seconds(0);
  policy.MaxSizePercentageOfAvailableSpace = 0;
  policy.MaxSizeBytes = kCacheBytes;
  llvm::pruneCache(cache.string(), policy);
}

// Loading a truncated or modified library would crash or misbehave. So each file ends in a hash of its
// contents, which loaders and linkers ignore.
std::string get_seal(llvm::StringRef contents) { return fmt::format("{:016x}", llvm::xxh3_64bits(contents)); }

bool is_intact(const fs::path& file) {
  const auto buffer = llvm::MemoryBuffer::getFile(file.string(), false, false, /*IsVolatile=*/true);
  if (!buffer) return false;
  const llvm::StringRef bytes = (*buffer)->getBuffer();
  const llvm::StringRef seal = bytes.take_back(get_seal("").size());
  return seal == get_seal(bytes.drop_back(seal.size()));
}

}  // namespace

fs::path get_cached_file(const std::string& key,
                         const std::function<fs::path(const TemporaryDirectory&)>& make) {
  llvm::SmallString<128> home;
  if (!llvm::sys::path::cache_directory(home))
    reject("there is no directory for the build cache; set XDG_CACHE_HOME");
  const fs::path cache = fs::absolute(home.str().str()) / "diecast";

  // LLVM's cache pruning considers only names with this prefix, in order of last access.
  fs::path file = cache / ("llvmcache-" + key);
  if (is_intact(file)) {
    utimensat(AT_FDCWD, file.c_str(), nullptr, 0);
    return file;
  }

  std::error_code problem;
  fs::create_directories(cache, problem);
  if (problem)
    reject("{}: cannot make the build cache: {}; set XDG_CACHE_HOME", cache.string(), problem.message());
  prune(cache);
  const TemporaryDirectory work(cache);
  const std::string built = read_text(make(work), SIZE_MAX);
  write_atomically(file, [&](std::ostream& stream) { stream << built << get_seal(built); });
  return file;
}

}  // namespace diecast
