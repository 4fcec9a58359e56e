// Tensors for kernel tests, each in a heap block of its exact size, so that ASan sees any overrun.
#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <random>

#include "compiler/backends/cpu/matrix.h"
#include "compiler/reference/math.h"
#include "runtime/cpu/targets.h"

namespace diecast {

// Each test samples the same numbers, regardless of the tests and targets that ran before it.
inline Array random_array(const Dims& dims, double scale = 1) {
  static std::mt19937 engine;
  static const testing::TestInfo* drawing = nullptr;
  const testing::TestInfo* const test = testing::UnitTest::GetInstance()->current_test_info();
  if (std::exchange(drawing, test) != test) engine.seed(1);
  std::normal_distribution<double> normal(0, scale);
  Array array(dims);
  for (double& value : array.values) value = static_cast<float>(normal(engine));
  return array;
}

// [sequences, rows, Width] as floats.
template <int Width>
struct Floats3 {
  Dims dims;
  std::vector<float> values;

  explicit Floats3(const Array& array) : dims(array.dims), values(array.values.begin(), array.values.end()) {}
  explicit Floats3(const Dims& shape) : Floats3(Array(shape, NAN)) {}

  Sequences<Width> sequences() {
    const int rows = static_cast<int>(dims[1]);
    return {
        {values.data(), rows, rows > 1 ? Width : 0}, static_cast<int>(dims[0]), std::ptrdiff_t{rows} * Width};
  }
  Rows<Width> rows() { return sequences().first; }

  double error_from(const Array& expected) const {
    return compute_relative_error(std::vector<double>(values.begin(), values.end()), expected.values);
  }
};

// Runs each partition of a kernel in turn, with exactly the temporary memory that the planner would allocate.
inline void run_partitions(int partition_count, std::size_t temporary_bytes, auto kernel) {
  for (int partition = 0; partition < partition_count; ++partition) {
    std::vector<std::byte> temporary(temporary_bytes, std::byte{0xff});
    kernel(Task{{}, partition, partition_count, {temporary.data()}});
  }
}

template <int Inputs, int Outputs, Operand Type>
auto packed(const Array& weights) {
  auto matrix = std::make_unique<Matrix<Inputs, Outputs, Type>>();
  EXPECT_EQ(sizeof(*matrix), get_matrix_bytes(Inputs, Outputs, Type));
  pack_matrix(weights.values, Inputs, Type, matrix.get());
  return matrix;
}

}  // namespace diecast
