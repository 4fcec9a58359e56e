#include "compiler/io/temporary_directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <mutex>
#include <set>
#include <thread>

#include "compiler/support/input_error.h"

namespace diecast {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = ".diecast-", kUnique = "XXXXXX";

std::mutex in_use_mutex;
std::set<fs::path> in_use, swept_parents;
std::atomic<int> received_signal;

int open_directory(const fs::path& path) {
  return ::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

void remove_quietly(const fs::path& path) {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

// The kernel releases a lock when its process ends, however it ends.
void remove_abandoned(const fs::path& parent) {
  std::error_code unlistable;
  for (const fs::path& path : fs::directory_iterator(parent, unlistable)) {
    const std::string name = path.filename();
    if (!name.starts_with(kPrefix) || name.size() != kPrefix.size() + kUnique.size()) continue;
    const int directory = open_directory(path);
    if (directory < 0) continue;
    if (::flock(directory, LOCK_EX | LOCK_NB) == 0) remove_quietly(path);
    ::close(directory);
  }
}

}  // namespace

TemporaryDirectory::TemporaryDirectory(const fs::path& parent) {
  const std::lock_guard guard(in_use_mutex);
  // Listing the parent for every file written to it would take quadratic time.
  if (swept_parents.insert(fs::absolute(parent)).second) remove_abandoned(parent);
  // Until it is locked, another process may treat the new directory as abandoned.
  do {
    if (lock_ >= 0) ::close(lock_);
    std::string pattern = parent / fmt::format("{}{}", kPrefix, kUnique);
    if (!::mkdtemp(pattern.data())) {
      reject("{}: cannot be written to ({}): check the directory and its free space", parent.string(),
             std::strerror(errno));
    }
    path_ = pattern;
    lock_ = open_directory(path_);
    ::flock(lock_, LOCK_EX);
  } while (!fs::exists(path_));
  in_use.insert(path_);
}

TemporaryDirectory::~TemporaryDirectory() {
  const std::lock_guard guard(in_use_mutex);
  remove_quietly(path_);
  in_use.erase(path_);
  ::close(lock_);
}

// A signal handler may not walk directories, so it wakes a thread that does.
void remove_temporary_directories_on_signals() {
  std::thread([] {
    received_signal.wait(0);
    const std::lock_guard guard(in_use_mutex);
    for (const fs::path& path : in_use) remove_quietly(path);
    std::signal(received_signal, SIG_DFL);
    std::raise(received_signal);
  }).detach();
  const auto wake = [](int signal) {
    received_signal = signal;
    received_signal.notify_one();  // NOLINT(bugprone-signal-handler): a bare futex call
  };
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    // Under nohup, or in the background of a script, some are ignored and must stay so.
    if (std::signal(signal, wake) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

}  // namespace diecast
