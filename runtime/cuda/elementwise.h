// Elementwise kernels for ops that were not fused into a GEMM epilogue. `out` may alias an input.
#pragma once

#include "activation.h"

namespace DIECAST_NAMESPACE::cuda {

// out = activation(first + others...). Tasks partition the rows.
template <Activation kActivation = Activation::kNone, int Width, class T, class First, class... Other>
DIECAST_DEVICE void add(const Task& task, Rows<Width, T> out, First first, Other... others) {
  const Range rows = task.get_partition(out.count);
  const auto sum = [&](int r, int column) {
    Vec4<float> total = load_vec4<Width>(first[rows.first + r], column);
    ((total += load_vec4<Width>(others[rows.first + r], column)), ...);
    return total;
  };
  map_vec4<Width>(rows.count, sum, [&](int r, int column, Vec4<float> x) {
    store_vec4<Width>(activate<kActivation>(x), out[rows.first + r], column);
  });
  __syncthreads();
}

template <int Width, class T>
DIECAST_DEVICE bool is_aligned(Rows<Width, T> rows) {
  return Width % 4 == 0 && reinterpret_cast<std::uintptr_t>(rows.data) % (4 * sizeof(T)) == 0 &&
         rows.stride % 4 == 0;
}

// Tasks partition the rows.
template <class From, int Width, class T>
DIECAST_DEVICE void copy(const Task& task, Rows<Width, T> out, From from) {
  if (is_aligned(from) && is_aligned(out)) return add(task, out, from);
  const Range partition = task.get_partition(out.count);
  for_each_column<Width, 1>(partition.count, [&](int r, int column) {
    write(out(partition)[r] + column, from_float<T>(to_float(read(from(partition)[r] + column))));
  });
  __syncthreads();
}

// out = index == 0 ? from : 0
template <class From, int Width, class T>
DIECAST_DEVICE void first_only(const Task& task, Rows<Width, T> out, From from, int index) {
  if (index == 0) return add(task, out, from);
  for_each_column<Width, 4>(out.count,
                            [&](int r, int column) { store_vec4<Width>(Vec4<T>{}, out[r], column); });
  __syncthreads();
}

template <class A, class B, int Width, class T>
DIECAST_DEVICE void multiply(const Task&, Rows<Width, T> out, A a, B b) {
  const auto product = [&](int r, int column) {
    const Vec4<float> x = load_vec4<Width>(a[r], column), y = load_vec4<Width>(b[r], column);
    return make_vec4([&](int i) { return x.at[i] * y.at[i]; });
  };
  map_vec4<Width>(out.count, product,
                  [&](int r, int column, Vec4<float> x) { store_vec4<Width>(x, out[r], column); });
  __syncthreads();
}

// One warp per row.
template <class In, int Width, class T>
DIECAST_DEVICE void softmax(const Task&, Rows<Width, T> out, In in) {
  for (int r = warp_index(); r < out.count; r += kWarps) {
    const auto logit = [&](int i) { return to_float(read(in[r] + i)); };
    float max_value = kLowest, total = 0;
    for (int i = lane_index(); i < Width; i += kLanes) max_value = fmaxf(max_value, logit(i));
    max_value = all_reduce_max<kLanes>(max_value);
    for (int i = lane_index(); i < Width; i += kLanes) total += expf(logit(i) - max_value);
    total = all_reduce_sum<kLanes>(total);
    for (int i = lane_index(); i < Width; i += kLanes)
      write(out[r] + i, from_float<T>(expf(logit(i) - max_value) / total));
  }
  __syncthreads();
}

}  // namespace DIECAST_NAMESPACE::cuda
