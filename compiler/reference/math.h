// Reference semantics of each op, in unoptimized float64. dialect/nn/Ops.td documents the ops.
#pragma once

#include <array>
#include <optional>

#include "compiler/support/array.h"
#include "runtime/ops.h"

namespace diecast::reference {

Array add(const Array& a, const Array& b);
Array multiply(const Array& a, const Array& b);
Array log_add_exp(const Array& a, const Array& b);
Array activate(Array x, Activation kind);
Array linear(const Array& x, const Array& matrix);
Array linear_in_f32(const Array& x, const Array& matrix);
// A scale that is narrower than `x` is applied to each of its heads.
Array normalize(Array x, Norm kind, const Array& norm_scale, const Array& norm_bias, double epsilon);
Array sum(const Array& x, std::int64_t axis);
Array mean(const Array& x, std::int64_t axis);
Array moments(const Array& x, std::int64_t axis);
Array merge_moments(const Array& groups, std::int64_t axis);
Array standardize(const Array& x, const Array& moments, const Array& norm_scale, const Array& norm_bias,
                  double epsilon);
Array softmax(const Array& x, std::int64_t axis);
Array softmax_pool(const Array& x, const Array& scores, std::int64_t axis);

enum class Interpolation { kBilinear, kBicubic, kAntialiasedBicubic };
Array resize(const Array& grid, std::int64_t height, std::int64_t width, Interpolation kind, double offset);
Array progression(Dims dims, double first, double step, bool geometric);
Array patches(const Array& image, std::int64_t channels, std::int64_t height, std::int64_t width);
Array lookup(const Array& indices, const Array& table);
Array separation(const Array& a, const Array& b);
Array sinusoid(const Array& positions, const Array& frequencies, std::int64_t first, std::int64_t width);

// Attention of `heads` heads along `axis`.
struct Heads {
  std::int64_t axis, count;
};

// The options that modify QKᵀ before the softmax.
struct Scoring {
  double scale;
  Mask mask = Mask::kNone;
  Array relative_bias = {};  // empty if there is none
  std::array<std::int64_t, 2> grid = {};
  std::int64_t leading = 0;  // the number of tokens before the grid
};

// `angles` may have more rows than a sequence has tokens.
Array rotate(Array x, const Array& angles, std::int64_t axis);
Array attention(const Array& q, const Array& k, const Array& v, Heads heads, const Scoring& scoring,
                std::optional<std::int64_t> across = {});
Array attention_map(const Array& q, const Array& k, Heads heads, const Scoring& scoring);
Array weigh_sequences(const Array& x, const Array& probe, const Array& keys, Heads heads, double scale);
Array performer_context(const Array& k, const Array& v, const Array& projection, Heads heads, Features kind);
Array performer_read(const Array& q, const Array& context, const Array& projection, Heads heads,
                     Features kind);

}  // namespace diecast::reference
