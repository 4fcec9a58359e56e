#include "compiler/pipelines/progress.h"

#include <unistd.h>

#include <condition_variable>
#include <cstdio>
#include <utility>

namespace diecast {

using namespace std::chrono_literals;

Progress::Progress() : thread_([this](const std::stop_token& stop) { show(stop); }) {}

void Progress::set(std::string status) {
  const std::lock_guard lock(mutex_);
  status_ = std::move(status);
}

void Progress::clear() {
  const std::lock_guard lock(mutex_);
  status_.clear();
  if (std::exchange(is_on_screen_, false)) std::fputs("\r\033[K", stderr);
}

// A terminal has one line that is rewritten. A log gets a new line, far less often.
void Progress::show(const std::stop_token& stop) {
  const bool on_terminal = ::isatty(STDERR_FILENO);
  std::condition_variable_any stopped;
  std::unique_lock lock(mutex_);
  for (std::chrono::milliseconds wait = 2s;; wait = on_terminal ? 200ms : 10s) {
    if (stopped.wait_for(lock, stop, wait, [&] { return stop.stop_requested(); })) return;
    if (status_.empty()) continue;
    std::fprintf(stderr, on_terminal ? "\r%s\033[K" : "%s\n", status_.c_str());
    is_on_screen_ = on_terminal;
  }
}

}  // namespace diecast
