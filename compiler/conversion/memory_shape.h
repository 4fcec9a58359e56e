// Buffers omit token axes of size 1. Within an online reduction, they hold one index of the reduced axis.
#pragma once

#include "compiler/dialect/nn/types.h"

namespace diecast {

// The token axes of a value that its buffer has.
inline llvm::SmallVector<int64_t> get_stored_axes(nn::TensorType shape, std::optional<int> online_axis = {}) {
  return llvm::filter_to_vector(llvm::seq<int64_t>(shape.rank() - 1), [&](int64_t axis) {
    return !shape.getAxes()[axis].is_unit() && axis != online_axis;
  });
}

inline nn::TensorType get_memory_type(nn::TensorType shape, std::optional<int> online_axis = {}) {
  nn::Axes axes;
  for (const int64_t axis : get_stored_axes(shape, online_axis)) axes.push_back(shape.getAxes()[axis]);
  axes.push_back(shape.getAxes().back());
  return nn::TensorType::get(shape.getContext(), axes, shape.getElement());
}

}  // namespace diecast
