// A view of a plan's memory in the interpreter.
#pragma once

#include <mdspan>

#include "compiler/support/array.h"

namespace diecast {

// [sequences, rows, features]
using Strided = std::mdspan<double, std::dextents<std::int64_t, 3>, std::layout_stride>;

// Calls visit(element, index) in row-major order, for the first `width` features.
void for_each_element(Strided view, std::int64_t width, auto visit) {
  std::int64_t index = 0;
  for (std::int64_t sequence = 0; sequence < view.extent(0); ++sequence) {
    for (std::int64_t row = 0; row < view.extent(1); ++row) {
      for (std::int64_t feature = 0; feature < width; ++feature) visit(view[sequence, row, feature], index++);
    }
  }
}

inline Array read_view(Strided view) {
  Array array({view.extent(0), view.extent(1), view.extent(2)});
  for_each_element(view, array.width(),
                   [&](double element, std::int64_t index) { array.values[index] = element; });
  return array;
}

// `array` broadcasts over sequences and rows. If it is narrower than `view`, the other features are
// unchanged.
inline void write_view(Strided view, const Array& array) {
  const Array full = broadcast(array, {view.extent(0), view.extent(1), array.width()});
  for_each_element(view, array.width(),
                   [&](double& element, std::int64_t index) { element = full.values[index]; });
}

}  // namespace diecast
