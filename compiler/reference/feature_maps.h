// Reference semantics of the feature map ops, for one sample. Each array is [sequences, rows, features].
#pragma once

#include "compiler/reference/math.h"

namespace diecast::reference {

Array convolution(const Array& x, const Array& filter, std::int64_t dilation);
// [rows, rows, (left feature, right feature)]
Array outer_product(const Array& left, const Array& right, Reduction reduction);
// `scale` multiplies the sum over the sequences.
Array tied_map(const Array& q, const Array& k, std::int64_t heads, double scale);
Array given_attention(const Array& scores, const Array& v, Given given);

}  // namespace diecast::reference
