// A dense float64 tensor, and the ways to rearrange one.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace diecast {

using Dims = std::vector<std::int64_t>;

std::int64_t count_elements(std::span<const std::int64_t> dims);

struct Array {
  Dims dims;
  std::vector<double> values;

  Array() = default;
  explicit Array(Dims shape, double fill = 0) : dims(std::move(shape)), values(count_elements(dims), fill) {}

  int rank() const { return static_cast<int>(dims.size()); }
  std::int64_t width() const { return dims.back(); }
};

inline Dims with_size(Dims dims, std::int64_t axis, std::int64_t size) {
  dims[axis] = size;
  return dims;
}

// The shape that both broadcast to. Axes are matched from the last.
Dims broadcast_dims(Dims a, const Dims& b);

Array broadcast(const Array& x, const Dims& dims);
Array slice(const Array& x, std::int64_t axis, std::int64_t first, std::int64_t count);
Array permute(const Array& x, std::span<const std::int64_t> order);
// The parts broadcast along the other axes.
Array concat(std::span<const Array* const> parts, std::int64_t axis);

// ‖actual − expected‖ / ‖expected‖. Infinite if the sizes differ or anything is NaN.
double compute_relative_error(std::span<const double> actual, std::span<const double> expected);

}  // namespace diecast
