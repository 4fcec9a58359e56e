// The inputs that `verify` tries when it is given none.
#pragma once

#include "compiler/host/batch.h"

namespace diecast {

struct TestInput {
  std::string name;  // as in "on a white image"; empty for the user's input
  Batch batch;
};

// Noise, and constant inputs, which are the worst case for norms and reduced precisions. Bounded dimensions
// are small and odd.
std::vector<TestInput> make_test_inputs(const Compilation& compilation, std::uint64_t seed);

}  // namespace diecast
