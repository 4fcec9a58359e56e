// Range check of index inputs on the device. Workspace::wait() reports the result.
#pragma once

#include "../entry.h"
#include "launcher.h"

namespace DIECAST_NAMESPACE::cuda {

struct CheckIndexRange {
  static constexpr int kIndicesPerTask = 16 * kThreads;
  const std::int64_t* indices;
  long long count;
  std::int64_t limit;
  int* found;

  DIECAST_DEVICE void operator()(const Task& task) const {
    const long long first = 1LL * task.rows.first * kIndicesPerTask;
    for (long long i = first + thread_index(); i < first + kIndicesPerTask && i < count; i += kThreads) {
      const std::int64_t index = read(indices + i);
      if (index < 0 || index >= limit) write(found, 1);
    }
  }
};

template <class Workspace, class... Input>
Status check_indices(const Workspace& workspace, cudaStream_t stream, const Input&... inputs) {
  KernelLauncher launcher(workspace, stream);
  int* const found = launcher.clear_flag(&Flags::has_invalid_index);
  for (const Indices& input : {inputs...}) {
    const auto tasks = static_cast<int>((input.count - 1) / CheckIndexRange::kIndicesPerTask + 1);
    launcher.parallel_for({.rows = tasks, .tile = 1},
                          CheckIndexRange{input.data, input.count, input.limit, found});
  }
  return launcher.status();
}

}  // namespace DIECAST_NAMESPACE::cuda
