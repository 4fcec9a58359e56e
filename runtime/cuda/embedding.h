// Input embedding kernels: patch extraction, table lookup and position features.
#pragma once

#include "vec4.h"

namespace DIECAST_NAMESPACE::cuda {

// `image` is [channel · height, width]. Each patch is flattened as (channel, row, column). Tasks partition
// the patches.
template <int PatchHeight, int PatchWidth, class Image, int Width, class T>
DIECAST_DEVICE void patches(const Task& task, Rows<Width, T> out, Image image) {
  constexpr int kChannels = Width / (PatchHeight * PatchWidth), kGridWidth = Image::kWidth / PatchWidth;
  constexpr int kStep = PatchWidth % 4 == 0 && Image::kWidth % 4 == 0 ? 4 : 1;
  const int height = image.count / kChannels;
  const Range partition = task.get_partition(out.count);
  for_each_column<Width, kStep>(partition.count, [&](int r, int column) {
    const int patch = partition.first + r, patch_row = column / PatchWidth;
    const int y =
        patch_row / PatchHeight * height + patch / kGridWidth * PatchHeight + patch_row % PatchHeight;
    const int x = patch % kGridWidth * PatchWidth + column % PatchWidth;
    store_vec4<kStep>(load_vec4<kStep>(image[y] + x, 0), out[patch] + column, 0);
  });
  __syncthreads();
}

// An out-of-range index reads row 0; check_indices() reports it.
template <class Indices, class Table, int Width, class T>
DIECAST_DEVICE void lookup(const Task&, Rows<Width, T> out, Indices indices, Table table) {
  for_each_column<Width, 4>(out.count, [&](int r, int column) {
    const std::int64_t index = read(indices[r]);
    const int row = index >= 0 && index < table.count ? static_cast<int>(index) : 0;
    store_vec4<Width>(load_vec4<Width>(table[row], column), out[r], column);
  });
  __syncthreads();
}

// out = ln(|a − b| + 1) for integer `a` and `b`.
template <class A, class B, class T>
DIECAST_DEVICE void separation(const Task&, Rows<1, T> out, A a, B b) {
  for_each_column<1, 1>(out.count, [&](int r, int) {
    const double distance = fabs(static_cast<double>(read(a[r])) - static_cast<double>(read(b[r])));
    write(out[r], from_float<T>(logf(static_cast<float>(distance + 1))));
  });
  __syncthreads();
}

// Writes sin(position · frequency) and then the cosines, starting at column First. Other columns are zero.
template <int First, class Positions, class Frequencies, int Width, class T>
DIECAST_DEVICE void sinusoid(const Task&, Rows<Width, T> out, Positions positions, Frequencies frequencies) {
  constexpr int kCount = Frequencies::kWidth;
  for_each_column<Width, 1>(out.count, [&](int r, int column) {
    const int n = column - First;
    float value = 0;
    if (n >= 0 && n < 2 * kCount) {
      // Positions reach the thousands, so range reduction is done in double.
      constexpr double kTurnsPerRadian = 0.15915494309189535;
      const double angle = static_cast<double>(read(positions[r])) * read(frequencies[0] + n % kCount);
      const double turns = angle * kTurnsPerRadian + (n < kCount ? 0 : 0.25);
      value = sinpif(static_cast<float>(2 * (turns - rint(turns))));
    }
    write(out[r] + column, from_float<T>(value));
  });
  __syncthreads();
}

}  // namespace DIECAST_NAMESPACE::cuda
