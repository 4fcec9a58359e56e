// Prints the instruction peak of each precision as JSON, in operations a second.
#include "compiler/tools/timer/peak.h"

#include <omp.h>

#include <cstdio>

int main() {
  const char* before = "{";
  for (const char* precision : {"f32", "bf16", "int16", "int8"}) {
    std::printf("%s\"%s\": %.4g", before, precision,
                1e9 * diecast::peak_gflops(precision, omp_get_max_threads()));
    before = ", ";
  }
  std::puts("}");
}
