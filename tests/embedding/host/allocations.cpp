// Counts heap allocations by interposing glibc's allocator. Disabled under TSan, which interposes it too.
#include <atomic>
#include <cstddef>

std::atomic<long> allocations;

#ifndef __SANITIZE_THREAD__
extern "C" {
// NOLINTBEGIN(bugprone-reserved-identifier)
void* __libc_malloc(std::size_t);
void* __libc_memalign(std::size_t, std::size_t);
// NOLINTEND(bugprone-reserved-identifier)

void* malloc(std::size_t bytes) {
  ++allocations;
  return __libc_malloc(bytes);
}
void* aligned_alloc(std::size_t to, std::size_t bytes) {
  ++allocations;
  return __libc_memalign(to, bytes);
}
}
#endif
