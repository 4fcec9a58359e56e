#include "compiler/weights/seeded.h"

#include <llvm/Support/xxhash.h>

#include <Eigen/QR>
#include <random>

#include "compiler/support/block_key.h"

namespace diecast {

namespace {

uint64_t derive_seed(uint64_t seed, const std::string& name) {
  return llvm::xxh3_64bits(std::to_string(seed) + " " + name);
}

// Values are exact in f32, so that the interpreter and generated code start from the same numbers.
Array make_uniform_array(const Dims& dims, double center, double radius, uint64_t seed) {
  std::mt19937_64 engine(seed);
  Array array(dims);
  for (double& value : array.values) {
    value =
        static_cast<float>(center + radius * 0x1p-63 * static_cast<double>(static_cast<int64_t>(engine())));
  }
  return array;
}

Array draw(nn::WeightOp weight, uint64_t seed) {
  const Dims dims = DynamicDims().resolve(weight.getType());
  switch (weight.getInit()) {
    case nn::Init::matrix:
      return make_uniform_array(
          dims, 0, std::sqrt(3.0 / static_cast<double>(count_elements(std::span(dims).subspan(1)))), seed);
    case nn::Init::bias: return make_uniform_array(dims, 0, 0.2, seed);
    case nn::Init::scale: return make_uniform_array(dims, 1, 0.2, seed);
    case nn::Init::embedding: return make_uniform_array(dims, 0, 1, seed);
    case nn::Init::orthogonal:
      return make_orthogonal_projection(dims[0], dims[1], weight.getEqualNorms(), weight.getUniformQ(), seed);
    case nn::Init::frequencies: break;
  }
  Array frequencies(dims);
  for (auto [n, value] : llvm::enumerate(frequencies.values)) {
    value = static_cast<float>(std::pow(10000.0, -static_cast<double>(n) / static_cast<double>(dims[0])));
  }
  return frequencies;
}

}  // namespace

Array make_orthogonal_projection(int64_t features, int64_t width, bool equal_norms, bool uniform_q,
                                 uint64_t seed) {
  std::mt19937_64 engine(seed);
  std::normal_distribution<double> normal;
  const auto gaussian = [&](int64_t rows, int64_t columns) -> Eigen::MatrixXd {
    return Eigen::MatrixXd::NullaryExpr(rows, columns, [&] { return normal(engine); });
  };
  Array projection({features, width});
  for (int64_t first = 0; first < features; first += width) {
    const int64_t count = std::min(width, features - first);
    const Eigen::HouseholderQR<Eigen::MatrixXd> qr(gaussian(width, count));
    const Eigen::MatrixXd q = qr.householderQ() * Eigen::MatrixXd::Identity(width, count);
    for (int64_t row = 0; row < count; ++row) {
      double scale = equal_norms ? std::sqrt(width) : gaussian(width, 1).norm();
      if (uniform_q && qr.matrixQR()(row, row) < 0) scale = -scale;
      for (int64_t i = 0; i < width; ++i)
        projection.values[(first + row) * width + i] = static_cast<float>(scale * q(i, row));
    }
  }
  return projection;
}

WeightSource make_seeded_weights(uint64_t seed) {
  return [seed](nn::WeightOp weight, int64_t block) {
    return draw(weight, derive_seed(seed, format_block_key(weight.getKey().str(), block)));
  };
}

std::vector<Array> make_seeded_inputs(llvm::ArrayRef<nn::TensorSpec> specs, const DynamicDims& dynamic_dims,
                                      uint64_t seed) {
  std::vector<Array> inputs;
  for (const nn::TensorSpec& spec : specs) {
    Array& input = inputs.emplace_back(
        make_uniform_array(dynamic_dims.resolve(spec.shape), 0, 1.5, derive_seed(seed, spec.name)));
    if (spec.shape.getElement().isF32()) continue;
    double number = 0;
    for (double& value : input.values) {
      number += value > 1.4 ? 200 : 1;
      const auto rows = static_cast<double>(spec.limit);
      value = spec.limit > 0 ? std::min(std::floor(std::abs(value) / 1.5 * rows), rows - 1) : number;
    }
  }
  return inputs;
}

}  // namespace diecast
