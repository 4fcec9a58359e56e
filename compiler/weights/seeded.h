// Random weights and inputs. Each tensor depends only on the seed and its name.
#pragma once

#include "compiler/reference/interpreter.h"

namespace diecast {

// Scaled so that activations stay near 1, with norm scales and biases away from their defaults.
WeightSource make_seeded_weights(uint64_t seed);

// Index inputs increase with gaps, as residue numbers do.
std::vector<Array> make_seeded_inputs(llvm::ArrayRef<nn::TensorSpec> specs, const DynamicDims& dynamic_dims,
                                      uint64_t seed);

// A Performer's [features, width] projection: stacked orthogonal blocks, with rows of norm
// sqrt(width) or of a Gaussian vector's.
Array make_orthogonal_projection(int64_t features, int64_t width, bool equal_norms, bool uniform_q,
                                 uint64_t seed);

}  // namespace diecast
