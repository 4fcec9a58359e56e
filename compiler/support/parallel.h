// A parallel loop whose body may throw.
#pragma once

#include <omp.h>

#include <algorithm>
#include <climits>
#include <exception>
#include <vector>

namespace diecast {

// Calls body(i) for each i below `count`, and then rethrows the exception of the lowest failing i, if any.
void for_each_in_parallel(std::size_t count, auto body, int max_threads = INT_MAX) {
  std::vector<std::exception_ptr> failures(count);
#pragma omp parallel for schedule(dynamic) \
    num_threads(std::min(omp_get_max_threads(), max_threads)) if (count > 1)
  for (std::size_t i = 0; i < count; ++i) {
    try {
      body(i);
    } catch (...) {
      failures[i] = std::current_exception();
    }
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace diecast
