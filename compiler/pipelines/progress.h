// Reports a command's progress on stderr, after an initial delay.
#pragma once

#include <mutex>
#include <string>
#include <thread>

namespace diecast {

class Progress {
 public:
  Progress();

  void set(std::string status);
  // Clears the progress line from a terminal, before other output.
  void clear();

  ~Progress() { clear(); }

 private:
  void show(const std::stop_token& stop);

  std::mutex mutex_;
  std::string status_;
  bool is_on_screen_ = false;
  std::jthread thread_;
};

}  // namespace diecast
