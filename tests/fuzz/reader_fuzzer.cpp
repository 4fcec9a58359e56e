#include "tests/fuzz/readers.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  diecast::FUZZ_TARGET({data, size});
  return 0;
}
