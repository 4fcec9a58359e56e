// Tensors in the simulator's host-readable memory, and float64 reference implementations.
#pragma once

#include <gtest/gtest.h>

#include <numeric>
#include <random>
#include <vector>

#include "runtime/cuda/launcher.h"

namespace diecast::cuda {

using Values = std::vector<std::vector<double>>;
using OperandTypes = testing::Types<float, Half, BFloat>;

// The maximum relative L2 error.
template <class T>
inline constexpr double kTolerance =
    std::is_same_v<T, float> ? 1e-6 : (std::is_same_v<T, Half> ? 1e-3 : 8e-3);

class Simulated : public testing::Test {
 protected:
  Simulated() { cuda_sim::counters = {}; }
  ~Simulated() override { cuda_sim::device = {}; }

  // A separate allocation, so that the simulator detects any overrun.
  template <class T>
  T* allocate(std::size_t count = 1) {
    EXPECT_TRUE(memory_.emplace_back().allocate(count * sizeof(T)).ok());
    return static_cast<T*>(memory_.back().data());
  }

  template <int Width, class T = float>
  Rows<Width, T> allocate_rows(int count) {
    return {allocate<T>(std::size_t{Width} * count), count, Width};
  }

  template <int Width, class T = float>
  Rows<Width, T> random(int count, float deviation = 1, float mean = 0) {
    const Rows<Width, T> rows = allocate_rows<Width, T>(count);
    std::normal_distribution<float> normal;
    std::generate_n(rows.data, Width * count,
                    [&] { return from_float<T>(mean + deviation * normal(generator_)); });
    return rows;
  }

  // `weights` has a row for each output.
  template <int Outputs, int Inputs, class T>
  const Matrix<Inputs, Outputs, T>* pack_matrix(Rows<Inputs, T> weights) {
    auto* const matrix = new (allocate<Matrix<Inputs, Outputs, T>>()) Matrix<Inputs, Outputs, T>{};
    for (int n = 0; n < Outputs; ++n) {
      for (int k = 0; k < Inputs; ++k)
        reinterpret_cast<T*>(matrix)[get_matrix_index(k, n, Inputs, sizeof(T))] = weights[n][k];
    }
    return matrix;
  }

  PlannedWorkspace<Footprint{.steps = 4 << 20, .library = 1024}> workspace_;
  KernelLauncher launcher_{workspace_, nullptr};

 private:
  std::vector<DeviceMemory> memory_;
  std::mt19937 generator_{1};  // NOLINT(bugprone-random-generator-seed): failures must repeat
};

template <class Value>
Values tabulate(std::size_t rows, std::size_t columns, Value value) {
  Values result(rows, std::vector<double>(columns));
  for (std::size_t r = 0; r < rows; ++r) {
    for (std::size_t c = 0; c < columns; ++c) result[r][c] = value(static_cast<int>(r), static_cast<int>(c));
  }
  return result;
}

template <int Width, class T>
Values get_values(Rows<Width, T> rows) {
  return tabulate(rows.count, Width, [&](int r, int c) { return to_float(rows[r][c]); });
}

template <int Width, class T>
Sequences<Width, T> split_into_sequences(Rows<Width, T> rows, int sequence_count) {
  return {rows({0, rows.count / sequence_count}), sequence_count,
          rows.stride * (rows.count / sequence_count)};
}

inline Values transpose(const Values& x) {
  return tabulate(x[0].size(), x.size(), [&](int r, int c) { return x[c][r]; });
}

// a·bᵀ
inline Values matmul_transposed(const Values& a, const Values& b) {
  return tabulate(a.size(), b.size(), [&](int r, int c) {
    return std::inner_product(a[r].begin(), a[r].end(), b[c].begin(), 0.0);
  });
}

inline Values normalize_rows(const Values& x) {
  return tabulate(x.size(), x[0].size(),
                  [&](int r, int c) { return x[r][c] / std::accumulate(x[r].begin(), x[r].end(), 0.0); });
}

inline Values softmax(const Values& x, double scale = 1) {
  return normalize_rows(
      tabulate(x.size(), x[0].size(), [&](int r, int c) { return std::exp(x[r][c] * scale); }));
}

inline Values compute_layer_norm(const Values& x, const Values& norm_scale, const Values& norm_bias) {
  return tabulate(x.size(), x[0].size(), [&](int r, int c) {
    const auto width = static_cast<double>(x[r].size());
    const double mean = std::accumulate(x[r].begin(), x[r].end(), 0.0) / width;
    double variance = 1e-5;
    for (const double value : x[r]) variance += std::pow(value - mean, 2) / width;
    return (x[r][c] - mean) / std::sqrt(variance) * norm_scale[0][c] + norm_bias[0][c];
  });
}

inline double compute_relative_error(const Values& actual, const Values& expected) {
  double error = 0, norm = 0;
  for (std::size_t r = 0; r < expected.size(); ++r) {
    for (std::size_t c = 0; c < expected[r].size(); ++c) {
      error += std::pow(actual[r][c] - expected[r][c], 2);
      norm += std::pow(expected[r][c], 2);
    }
  }
  return std::sqrt(error / norm);
}

}  // namespace diecast::cuda
