#include "compiler/support/array.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace diecast {

namespace {

Dims get_strides(const Dims& dims) {
  Dims strides(dims.size());
  std::exclusive_scan(dims.rbegin(), dims.rend(), strides.rbegin(), std::int64_t{1}, std::multiplies());
  return strides;
}

void copy_strided(std::span<const std::int64_t> dims, const double* from, const std::int64_t* from_strides,
                  double* to, const std::int64_t* to_strides) {
  for (std::int64_t i = 0; i < dims[0]; ++i, from += *from_strides, to += *to_strides) {
    if (dims.size() == 1) {
      *to = *from;
    } else {
      copy_strided(dims.subspan(1), from, from_strides + 1, to, to_strides + 1);
    }
  }
}

Array gather(const Dims& dims, const double* from, const Dims& strides) {
  Array result(dims);
  copy_strided(dims, from, strides.data(), result.values.data(), get_strides(dims).data());
  return result;
}

// The stride is zero along axes that x lacks or that have size 1.
Dims broadcast_strides(const Array& x, std::size_t rank) {
  Dims strides = get_strides(x.dims);
  for (int axis = 0; axis < x.rank(); ++axis) strides[axis] *= x.dims[axis] > 1;
  strides.insert(strides.begin(), rank - x.dims.size(), 0);
  return strides;
}

}  // namespace

std::int64_t count_elements(std::span<const std::int64_t> dims) {
  return std::reduce(dims.begin(), dims.end(), std::int64_t{1}, std::multiplies());
}

Dims broadcast_dims(Dims a, const Dims& b) {
  if (a.size() < b.size()) a.insert(a.begin(), b.size() - a.size(), 1);
  std::transform(b.rbegin(), b.rend(), a.rbegin(), a.rbegin(), std::ranges::max);
  return a;
}

Array broadcast(const Array& x, const Dims& dims) {
  return gather(dims, x.values.data(), broadcast_strides(x, dims.size()));
}

Array slice(const Array& x, std::int64_t axis, std::int64_t first, std::int64_t count) {
  const Dims strides = get_strides(x.dims);
  return gather(with_size(x.dims, axis, count), &x.values[first * strides[axis]], strides);
}

Array permute(const Array& x, std::span<const std::int64_t> order) {
  const Dims source_strides = get_strides(x.dims);
  Dims dims, strides;
  for (const std::int64_t axis : order) {
    dims.push_back(x.dims[axis]);
    strides.push_back(source_strides[axis]);
  }
  return gather(dims, x.values.data(), strides);
}

Array concat(std::span<const Array* const> parts, std::int64_t axis) {
  Dims dims;
  std::int64_t size = 0;
  for (const Array* part : parts) {
    dims = broadcast_dims(dims, part->dims);
    size += part->dims[axis];
  }
  Array result(with_size(dims, axis, size));
  const Dims strides = get_strides(result.dims);
  double* to = result.values.data();
  for (const Array* part : parts) {
    copy_strided(with_size(dims, axis, part->dims[axis]), part->values.data(),
                 broadcast_strides(*part, dims.size()).data(), to, strides.data());
    to += part->dims[axis] * strides[axis];
  }
  return result;
}

double compute_relative_error(std::span<const double> actual, std::span<const double> expected) {
  if (actual.size() != expected.size()) return INFINITY;
  double distance = 0, norm = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    distance += (actual[i] - expected[i]) * (actual[i] - expected[i]);
    norm += expected[i] * expected[i];
  }
  return std::isnan(distance) ? INFINITY : distance == 0 ? 0 : std::sqrt(distance / norm);
}

}  // namespace diecast
