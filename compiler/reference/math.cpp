#include "compiler/reference/math.h"

#include <Eigen/Core>
#include <array>
#include <cmath>
#include <complex>
#include <numbers>
#include <stdexcept>
#include <utility>

namespace diecast::reference {

namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// One row for each token.
auto get_rows(auto& x) {
  using Mapped =
      std::conditional_t<std::is_const_v<std::remove_reference_t<decltype(x)>>, const Matrix, Matrix>;
  return Eigen::Map<Mapped>(x.values.data(), std::ssize(x.values) / x.width(), x.width());
}

// The tokens of one sequence along an axis, and the features of one head.
auto get_sequence(auto& x, Heads heads, std::int64_t sequence, std::int64_t head) {
  using Mapped =
      std::conditional_t<std::is_const_v<std::remove_reference_t<decltype(x)>>, const Matrix, Matrix>;
  const std::int64_t stride = count_elements(std::span(x.dims).subspan(heads.axis + 1)),
                     inner = stride / x.width();
  const std::int64_t length = x.dims[heads.axis], width = x.width() / heads.count;
  const std::int64_t start = sequence / inner * length * stride + sequence % inner * x.width() + head * width;
  return Eigen::Map<Mapped, 0, Eigen::OuterStride<>>(&x.values[start], length, width,
                                                     Eigen::OuterStride<>(stride));
}

void for_each_head(const Array& x, Heads heads, auto body) {
  for (std::int64_t sequence = 0; sequence < std::ssize(x.values) / x.width() / x.dims[heads.axis];
       ++sequence) {
    for (std::int64_t head = 0; head < heads.count; ++head) body(sequence, head);
  }
}

Array combine(const Array& a, const Array& b, auto op) {
  const Dims dims = broadcast_dims(a.dims, b.dims);
  Array result = broadcast(a, dims);
  std::ranges::transform(result.values, broadcast(b, dims).values, result.values.begin(), op);
  return result;
}

Array reduce(const Array& x, std::int64_t axis, auto op) {
  Array result = slice(x, axis, 0, 1);
  for (std::int64_t i = 1; i < x.dims[axis]; ++i) result = combine(result, slice(x, axis, i, 1), op);
  return result;
}

Matrix softmax_rows(Matrix x) {
  x = (x.colwise() - x.rowwise().maxCoeff()).eval().array().exp();
  return x.array().colwise() / x.rowwise().sum().array();
}

double activate(double x, Activation kind) {
  switch (kind) {
    case Activation::kNone: return x;
    case Activation::kRelu: return std::max(x, 0.0);
    case Activation::kGelu: return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case Activation::kGeluTanh:
      return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
    case Activation::kQuickGelu: return x / (1 + std::exp(-1.702 * x));
    case Activation::kSilu: return x / (1 + std::exp(-x));
    case Activation::kTanh: return std::tanh(x);
    case Activation::kExp: return std::exp(x);
    case Activation::kElu: return x > 0 ? x : std::expm1(x);
  }
  return NAN;
}

// φ of one head's tokens. The projection matrix includes the scale d^-0.25.
Matrix features(const Matrix& x, const Array& projection, Features kind, bool is_key) {
  Matrix u = x * get_rows(projection).transpose();
  if (kind == Features::kNoProjection)
    return is_key ? softmax_rows(u.transpose()).transpose() : softmax_rows(u);
  if (kind == Features::kSoftmax) {
    Eigen::VectorXd peak = u.rowwise().maxCoeff();
    if (is_key) peak.setConstant(u.maxCoeff());
    u.colwise() -= peak + x.rowwise().squaredNorm() / (2 * std::sqrt(x.cols()));
    return (u.array().exp() + 1e-4) / std::sqrt(u.cols());
  }
  const Activation activation = kind == Features::kRelu   ? Activation::kRelu
                                : kind == Features::kGelu ? Activation::kGelu
                                                          : Activation::kExp;
  return u.unaryExpr([&](double value) { return activate(value, activation) + 1e-3; });
}

// The weight of a sample at distance x, which is at most 2.
double get_interpolation_weight(double x, Interpolation kind) {
  if (kind == Interpolation::kBilinear) return std::max(1 - x, 0.0);
  const double a = kind == Interpolation::kAntialiasedBicubic ? -0.5 : -0.75;
  return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : a * (((x - 5) * x + 8) * x - 4);
}

// The [to, from] matrix that resamples one axis, as PyTorch does without align_corners.
Array make_resampling_matrix(std::int64_t from, std::int64_t to, Interpolation kind, double offset) {
  const bool antialias = kind == Interpolation::kAntialiasedBicubic;
  const double scale = static_cast<double>(from) / (static_cast<double>(to) + offset);
  const double stretch = antialias ? std::max(scale, 1.0) : 1;
  Array weights({to, from});
  for (std::int64_t i = 0; i < to; ++i) {
    const double center = (static_cast<double>(i) + 0.5) * scale - 0.5;
    for (auto j = static_cast<std::int64_t>(std::ceil(center - 2 * stretch));
         static_cast<double>(j) <= center + 2 * stretch; ++j) {
      const double weight =
          get_interpolation_weight(std::abs(static_cast<double>(j) - center) / stretch, kind);
      // Beyond the border, the default filter replicates the edge and the antialiased one has zero weight.
      if (!antialias || (j >= 0 && j < from))
        get_rows(weights)(i, std::clamp<std::int64_t>(j, 0, from - 1)) += weight;
    }
    get_rows(weights).row(i) /= get_rows(weights).row(i).sum();
  }
  return weights;
}

// The index of the bias between two tokens in a head's table.
std::int64_t get_relative_entry(const Scoring& scoring, std::int64_t query, std::int64_t key) {
  const auto [height, width] = scoring.grid;
  const std::int64_t offsets = (2 * height - 1) * (2 * width - 1);
  query -= scoring.leading;
  key -= scoring.leading;
  if (query < 0) return offsets + (key < 0 ? 2 : 0);
  if (key < 0) return offsets + 1;
  const std::int64_t down = query / width - key / width;
  const std::int64_t across = query % width - key % width;
  return (down + height - 1) * (2 * width - 1) + across + width - 1;
}

// The attention weights of one head, from QKᵀ.
Matrix probabilities(const Matrix& logits, const Scoring& scoring, Heads heads, std::int64_t head) {
  const std::vector<double>& bias = scoring.relative_bias.values;
  const std::int64_t first_entry = std::ssize(bias) / heads.count * head;
  Matrix scores = logits * scoring.scale;
  for (std::int64_t query = 0; query < scores.rows(); ++query) {
    for (std::int64_t key = 0; key < scores.cols() && !bias.empty(); ++key)
      scores(query, key) += bias[first_entry + get_relative_entry(scoring, query, key)];
    if (scoring.mask == Mask::kCausal) scores.row(query).tail(scores.cols() - query - 1).fill(-INFINITY);
  }
  return softmax_rows(scores);
}

// Broadcasts a query over all sequences.
Array get_for_sequences(const Array& q, const Array& k, Heads heads) {
  return broadcast(q, with_size(broadcast_dims(q.dims, k.dims), heads.axis, q.dims[heads.axis]));
}

}  // namespace

Array add(const Array& a, const Array& b) { return combine(a, b, std::plus()); }
Array multiply(const Array& a, const Array& b) { return combine(a, b, std::multiplies()); }
Array sum(const Array& x, std::int64_t axis) { return reduce(x, axis, std::plus()); }
Array mean(const Array& x, std::int64_t axis) {
  return multiply(sum(x, axis), Array({1}, 1 / static_cast<double>(x.dims[axis])));
}

Array moments(const Array& x, std::int64_t axis) {
  const Array no_spread(x.dims);
  return merge_moments(concat(std::array{&x, &no_spread}, x.rank() - 1), axis);
}

Array merge_moments(const Array& groups, std::int64_t axis) {
  const std::int64_t features = groups.rank() - 1, width = groups.width() / 2;
  const Array means = slice(groups, features, 0, width);
  const Array center = mean(means, axis);
  const Array distances = combine(means, center, std::minus());
  const Array variance =
      mean(add(slice(groups, features, width, width), multiply(distances, distances)), axis);
  return concat(std::array{&center, &variance}, features);
}

Array standardize(const Array& x, const Array& moments, const Array& norm_scale, const Array& norm_bias,
                  double epsilon) {
  const Array centered = combine(x, slice(moments, x.rank() - 1, 0, x.width()), std::minus());
  const Array unit =
      combine(centered, slice(moments, x.rank() - 1, x.width(), x.width()),
              [&](double distance, double variance) { return distance / std::sqrt(variance + epsilon); });
  return add(multiply(unit, norm_scale), norm_bias);
}

Array softmax(const Array& x, std::int64_t axis) {
  const Array exponentials =
      activate(combine(x, reduce(x, axis, std::ranges::max), std::minus()), Activation::kExp);
  return combine(exponentials, sum(exponentials, axis), std::divides());
}

Array softmax_pool(const Array& x, const Array& scores, std::int64_t axis) {
  return sum(multiply(x, softmax(scores, axis)), axis);
}

Array log_add_exp(const Array& a, const Array& b) {
  return combine(a, b,
                 [](double x, double y) { return std::max(x, y) + std::log1p(std::exp(-std::abs(x - y))); });
}

Array activate(Array x, Activation kind) {
  for (double& value : x.values) value = activate(value, kind);
  return x;
}

Array linear(const Array& x, const Array& matrix) {
  Array result(with_size(x.dims, x.rank() - 1, matrix.dims[0]));
  get_rows(result).noalias() = get_rows(x) * get_rows(matrix).transpose();
  return result;
}

Array linear_in_f32(const Array& x, const Array& matrix) {
  Array result(with_size(x.dims, x.rank() - 1, matrix.dims[0]));
  const Eigen::MatrixXf gemm_result = get_rows(x).cast<float>() * get_rows(matrix).cast<float>().transpose();
  get_rows(result) = gemm_result.cast<double>();
  return result;
}

Array normalize(Array x, Norm kind, const Array& norm_scale, const Array& norm_bias, double epsilon) {
  const Dims dims = std::exchange(x.dims, {std::ssize(x.values) / norm_scale.width(), norm_scale.width()});
  auto rows = get_rows(x);
  for (auto row : rows.rowwise()) {
    if (kind == Norm::kLayer) row.array() -= row.mean();
    row /= std::sqrt(row.squaredNorm() / static_cast<double>(x.width()) + epsilon);
  }
  Array result = add(multiply(x, norm_scale), norm_bias);
  result.dims = dims;
  return result;
}

Array resize(const Array& grid, std::int64_t height, std::int64_t width, Interpolation kind, double offset) {
  const Array taller =
      linear(permute(grid, Dims{2, 1, 0}), make_resampling_matrix(grid.dims[0], height, kind, offset));
  const Array wider =
      linear(permute(taller, Dims{0, 2, 1}), make_resampling_matrix(grid.dims[1], width, kind, offset));
  return permute(wider, Dims{1, 2, 0});
}

Array progression(Dims dims, double first, double step, bool geometric) {
  Array result(std::move(dims));
  double n = 0;
  for (double& value : result.values) {
    value = geometric ? first * std::pow(step, n) : first + n * step;
    ++n;
  }
  return result;
}

Array patches(const Array& image, std::int64_t channels, std::int64_t height, std::int64_t width) {
  const std::int64_t batch = image.dims[0], down = image.dims[1] / channels / height,
                     across = image.width() / width;
  Array grid = image;
  grid.dims = {batch, channels, image.dims[1] / channels, image.width()};
  grid = slice(slice(grid, 2, 0, down * height), 3, 0, across * width);
  grid.dims = {batch, channels, down, height, across, width};
  grid = permute(grid, Dims{0, 2, 4, 1, 3, 5});
  grid.dims = {batch, down * across, channels * height * width};
  return grid;
}

Array lookup(const Array& indices, const Array& table) {
  Array result(with_size(indices.dims, indices.rank() - 1, table.width()));
  for (std::int64_t token = 0; token < std::ssize(indices.values); ++token) {
    const auto row = static_cast<std::int64_t>(indices.values[token]);
    if (row < 0 || row >= get_rows(table).rows()) throw std::logic_error("an index is outside its table");
    get_rows(result).row(token) = get_rows(table).row(row);
  }
  return result;
}

Array separation(const Array& a, const Array& b) {
  return combine(a, b, [](double i, double j) { return std::log(std::abs(i - j) + 1); });
}

Array sinusoid(const Array& positions, const Array& frequencies, std::int64_t first, std::int64_t width) {
  const Array angles = multiply(positions, frequencies);
  Array result(with_size(positions.dims, positions.rank() - 1, width));
  get_rows(result).middleCols(first, angles.width()) = get_rows(angles).array().sin();
  get_rows(result).middleCols(first + angles.width(), angles.width()) = get_rows(angles).array().cos();
  return result;
}

Array rotate(Array x, const Array& angles, std::int64_t axis) {
  const Heads heads{axis, x.width() / angles.width()};
  const auto table = get_rows(angles);
  for_each_head(x, heads, [&](std::int64_t sequence, std::int64_t head) {
    auto rows = get_sequence(x, heads, sequence, head);
    for (std::int64_t token = 0; token < rows.rows(); ++token) {
      for (std::int64_t i = 0; i < rows.cols(); i += 2) {
        const std::complex pair(rows(token, i), rows(token, i + 1));
        const std::complex rotated = pair * std::complex(table(token, i + 1), table(token, i));
        rows(token, i) = rotated.real();
        rows(token, i + 1) = rotated.imag();
      }
    }
  });
  return x;
}

Array attention(const Array& query, const Array& k, const Array& v, Heads heads, const Scoring& scoring,
                std::optional<std::int64_t> across) {
  const Array q = get_for_sequences(query, k, heads);
  // Tied sequences are `step` apart. The iteration for the first computes all of them.
  const std::int64_t tied = across ? q.dims[*across] : 1;
  const Dims sequences = with_size(q.dims, heads.axis, 1);
  const std::int64_t step =
      across ? count_elements(std::span(sequences).subspan(*across + 1)) / q.width() : 1;
  Array result(q.dims);
  for_each_head(q, heads, [&](std::int64_t sequence, std::int64_t head) {
    if (sequence / step % tied != 0) return;
    Matrix scores = Matrix::Zero(q.dims[heads.axis], k.dims[heads.axis]);
    for (std::int64_t n = sequence; n < sequence + tied * step; n += step) {
      scores += Matrix(get_sequence(q, heads, n, head)) * Matrix(get_sequence(k, heads, n, head)).transpose();
    }
    scores = probabilities(scores, scoring, heads, head);
    for (std::int64_t n = sequence; n < sequence + tied * step; n += step) {
      get_sequence(result, heads, n, head) = Matrix(scores * Matrix(get_sequence(v, heads, n, head)));
    }
  });
  return result;
}

Array attention_map(const Array& query, const Array& k, Heads heads, const Scoring& scoring) {
  const Array q = get_for_sequences(query, k, heads);
  const std::int64_t queries = q.dims[heads.axis];
  Array result(
      with_size(with_size(q.dims, heads.axis, heads.count * queries), q.rank() - 1, k.dims[heads.axis]));
  for_each_head(q, heads, [&](std::int64_t sequence, std::int64_t head) {
    const Matrix scores = Matrix(get_sequence(q, heads, sequence, head)) *
                          Matrix(get_sequence(k, heads, sequence, head)).transpose();
    get_sequence(result, {heads.axis, 1}, sequence, 0).middleRows(head * queries, queries) =
        probabilities(scores, scoring, heads, head);
  });
  return result;
}

Array weigh_sequences(const Array& x, const Array& probe, const Array& keys, Heads heads, double scale) {
  const auto by_head = [&](Array tensor) {
    tensor.dims.back() = heads.count;
    tensor.dims.push_back(x.width() / heads.count);
    return tensor;
  };
  const Array scores = multiply(sum(by_head(multiply(probe, keys)), x.rank()), Array({1}, scale));
  Array result = multiply(by_head(x), softmax(scores, heads.axis));
  result.dims = x.dims;
  return result;
}

Array performer_context(const Array& k, const Array& v, const Array& projection, Heads heads, Features kind) {
  const std::int64_t count = projection.dims[0], width = projection.width();
  Array result(with_size(with_size(k.dims, heads.axis, 1), k.rank() - 1, heads.count * count * (width + 1)));
  for_each_head(k, heads, [&](std::int64_t sequence, std::int64_t head) {
    Matrix values = Matrix::Ones(k.dims[heads.axis], width + 1);
    values.leftCols(width) = get_sequence(v, heads, sequence, head);
    const Matrix mapped =
        features(get_sequence(k, heads, sequence, head), projection, kind, true).transpose();
    Eigen::Map<Matrix>(get_sequence(result, heads, sequence, head).data(), count, width + 1) =
        Matrix(mapped * values);
  });
  return result;
}

Array performer_read(const Array& q, const Array& context, const Array& projection, Heads heads,
                     Features kind) {
  const std::int64_t width = projection.width();
  Array result(q.dims);
  for_each_head(q, heads, [&](std::int64_t sequence, std::int64_t head) {
    const Matrix state = Eigen::Map<const Matrix>(get_sequence(context, heads, sequence, head).data(),
                                                  projection.dims[0], width + 1);
    const Matrix mixed = features(get_sequence(q, heads, sequence, head), projection, kind, false) * state;
    get_sequence(result, heads, sequence, head) =
        mixed.leftCols(width).array().colwise() / mixed.col(width).array();
  });
  return result;
}

}  // namespace diecast::reference
