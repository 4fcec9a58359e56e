#include "compiler/backends/cpu/matrix.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <optional>
#include <vector>

namespace diecast {

namespace {

struct Column {
  std::vector<KGroup> k_groups;
  float scale = 1;
  KGroup correction = 0;
  float winograd_threshold = 0;
};

struct Sizes {
  double norm = 0, max_value = 0;

  explicit Sizes(std::span<const double> weights) {
    for (const double w : weights) {
      norm += w * w;
      max_value = std::max(max_value, std::abs(w));
    }
    norm = std::sqrt(norm);
  }
};

// The weight column's term of the test that kSmallWeight describes.
double get_winograd_threshold(std::span<const double> weights, double norm) {
  const auto count = static_cast<double>(weights.size());
  const double inverse_limit = std::sqrt(count) / (kSmallWeight * norm);
  double shortfalls = 0, pairs = 0;
  for (const double w : weights) {
    const double shortfall = 1 - std::abs(w) * inverse_limit;
    shortfalls += shortfall * (shortfall + std::abs(shortfall)) / 2;  // branchless
  }
  for (std::size_t k = 1; k < weights.size(); k += 2) pairs += std::pow(weights[k - 1] * weights[k], 2);
  const double excess = std::sqrt(count * pairs) / (norm * norm);
  return excess > kMaxExcess ? INFINITY : std::sqrt(shortfalls / count) + kExcessWeight * excess;
}

void apply_signs(std::span<double> weights) {
  for (std::size_t k = 0; k < weights.size(); ++k) weights[k] *= std::copysign(1.0f, kSignBits[k]);
}

// Applies the inverse of the Hadamard rotation that the kernel applies to LHS rows.
void rotate(std::span<double> weights) {
  if (weights.empty()) return;
  const int length = get_hadamard_size(static_cast<int>(weights.size()));
  for (int distance = 1; distance < length; distance *= 2) {
    for (int first = 0; first < length; first += 2 * distance) {
      for (int k = first; k < first + distance; ++k) {
        const double sum = weights[k] + weights[k + distance];
        weights[k + distance] = weights[k] - weights[k + distance];
        weights[k] = sum;
      }
    }
  }
  const double scale = 1 / (double{rotation_scale(length)} * length);
  for (double& w : weights.first(length)) w *= scale;
  rotate(weights.subspan(length));
}

// The smallest quantization step that keeps a rotated column within the limits of layout.h.
double choose_int8_step(std::span<const double> weights, double max_value) {
  const std::size_t pairs = weights.size() / 2;
  const auto k_groups = static_cast<int>(pairs / 2);
  std::vector<double> squares(std::size_t{2} * count_int8_segments(k_groups));
  double pair_sum = 0;
  for (std::size_t first = 0; first < pairs; first += squares.size()) {
    for (std::size_t sum = 0; sum < std::min(squares.size(), pairs - first); ++sum) {
      const double w0 = weights[2 * (first + sum)];
      const double w1 = weights[2 * (first + sum) + 1];
      squares[sum] += w0 * w0 + w1 * w1;
      pair_sum = std::max(pair_sum, std::abs(w0 + w1));
    }
  }
  return std::max({max_value / 127, std::sqrt(std::ranges::max(squares)) / int8_norms(k_groups).column,
                   pair_sum / (kInt8PairSum - 1)});
}

// Stores convert(w) in the column's K groups as operands of type T, and returns the stored values.
template <class T>
std::vector<T> fill(Column& column, std::span<const double> weights, auto convert) {
  std::vector<T> operands(column.k_groups.size() * sizeof(KGroup) / sizeof(T));
  for (int k = 0; k < std::ssize(weights); ++k) operands[k] = static_cast<T>(convert(weights[k]));
  std::memcpy(column.k_groups.data(), operands.data(), operands.size() * sizeof(T));
  return operands;
}

// Σ w0·w1 over Winograd's pairs of K groups.
template <class Sum, class T>
Sum sum_pairs(const std::vector<T>& operands) {
  constexpr std::size_t kGroupSize = sizeof(KGroup) / sizeof(T);
  Sum sum = 0;
  for (std::size_t at = 0;
       at < count_paired_k_groups(static_cast<int>(operands.size() / kGroupSize)) * kGroupSize;
       at += 2 * kGroupSize) {
    for (std::size_t i = at; i < at + kGroupSize; ++i)
      sum += static_cast<Sum>(operands[i]) * operands[i + kGroupSize];
  }
  return sum;
}

// Faster than std::nearbyint, which is a call on CPUs without SSE4.
double round_to_nearest(double x) { return x + 0x1.8p52 - 0x1.8p52; }

Column pack_column(std::vector<double> weights, Operand type, int k_groups) {
  if (type == Operand::kF32 || type == Operand::kInt8) apply_signs(weights);
  if (type == Operand::kInt8) {
    weights.resize(k_groups * get_k_group_size(type));
    rotate(weights);
  }
  Column column{std::vector<KGroup>(k_groups)};
  const Sizes sizes(weights);
  if (type == Operand::kBf16) {
    fill<std::uint16_t>(column, weights, [](double w) {
      const KGroup bits = std::bit_cast<KGroup>(static_cast<float>(std::clamp(w, -3.38e38, 3.38e38)));
      return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    });
  } else if (sizes.max_value == 0) {
    column.scale = 0;
  } else if (type == Operand::kF32) {
    column.scale = std::ldexp(1.0f, std::clamp(std::ilogb(sizes.norm), -126, 127));
    const double scale_factor = 1.0 / column.scale;
    const auto operands = fill<float>(column, weights, [&](double w) { return w * scale_factor; });
    column.correction = std::bit_cast<KGroup>(static_cast<float>(sum_pairs<double>(operands)));
    column.winograd_threshold = static_cast<float>(get_winograd_threshold(weights, sizes.norm));
  } else {
    const double step = type == Operand::kInt8 ? choose_int8_step(weights, sizes.max_value)
                                               : std::max(sizes.norm / kInt16Limits.norm,
                                                          sizes.max_value / kInt16Limits.max_abs);
    column.scale = static_cast<float>(std::max(step, 0x1p-126));
    const auto quantize = [scale_factor = 1.0 / column.scale](double w) {
      return round_to_nearest(w * scale_factor);
    };
    if (type == Operand::kInt16) {
      column.correction =
          static_cast<KGroup>(sum_pairs<std::int64_t>(fill<std::int16_t>(column, weights, quantize)));
    } else {
      const std::vector<std::int8_t> operands = fill<std::int8_t>(column, weights, quantize);
      column.correction = kInt8Zero * std::accumulate(operands.begin(), operands.end(), 0);
    }
  }
  return column;
}

// The metadata rows that follow a K block's micro-panels: the threshold, and a flag for each panel.
int count_trailer_rows(int outputs) {
  return ceil_div(static_cast<int>(sizeof(float)) + ceil_div(outputs, kPanel), kNr * sizeof(KGroup));
}

void write_trailer(std::span<const float> panel_thresholds, void* out) {
  bool* is_direct = static_cast<bool*>(out) + sizeof(float);
  std::optional<float> running_max;
  for (const float threshold : panel_thresholds) {
    *is_direct++ = threshold > kMaxWinogradThreshold;
    if (threshold <= kMaxWinogradThreshold) running_max = std::max(running_max.value_or(0), threshold);
  }
  *static_cast<float*>(out) = running_max.value_or(INFINITY);
}

}  // namespace

std::size_t get_matrix_bytes(int inputs, int outputs, Operand type) {
  const Blocking blocking(inputs, type);
  const std::size_t micro_panel_rows = std::size_t{1} * ceil_div(outputs, kNr) * (blocking.k_groups + 2);
  return sizeof(KGroup) * kNr * blocking.blocks * (micro_panel_rows + count_trailer_rows(outputs));
}

void pack_matrix(std::span<const double> weights, int inputs, Operand type, void* out) {
  const Blocking blocking(inputs, type);
  const auto outputs = static_cast<int>(weights.size() / inputs);
  auto* micro_panel = static_cast<KGroup(*)[kNr]>(out);
  for (int block = 0; block < blocking.blocks; ++block) {
    const int first = blocking.first_input(block, inputs), overlap = block * blocking.depth - first;
    std::vector<float> panel_thresholds(ceil_div(outputs, kPanel));
    for (int output = 0; output < outputs; ++output) {
      const std::span<const double> local =
          weights.subspan(std::size_t{1} * output * inputs + first, blocking.depth);
      std::vector<double> block_weights(local.begin(), local.end());
      std::fill_n(block_weights.begin(), std::min(overlap, blocking.depth), 0);
      const Column column = pack_column(std::move(block_weights), type, blocking.k_groups);
      const int lane = output % kNr;
      for (int k = 0; k < blocking.k_groups; ++k)
        micro_panel[has_winograd_layout(type) ? get_packed_k_index(k, blocking.k_groups) : k][lane] =
            column.k_groups[k];
      micro_panel[blocking.k_groups][lane] = std::bit_cast<KGroup>(column.scale);
      micro_panel[blocking.k_groups + 1][lane] = column.correction;
      panel_thresholds[output / kPanel] =
          std::max(panel_thresholds[output / kPanel], column.winograd_threshold);
      if (lane + 1 == kNr || output + 1 == outputs) micro_panel += blocking.k_groups + 2;
    }
    write_trailer(panel_thresholds, micro_panel);
    micro_panel += count_trailer_rows(outputs);
  }
}

void pack_filter(std::span<const double> weights, int inputs, Operand type, void* out) {
  const auto outputs = static_cast<int>(weights.size() / 9 / inputs);
  for (int entry = 0; entry < 16; ++entry) {
    std::vector<double> matrix(weights.size() / 9);
    for (int output = 0; output < outputs; ++output) {
      for (int tap = 0; tap < 9; ++tap) {
        const double scale_factor =
            kFilterTransform[entry / 4][tap / 3] * kFilterTransform[entry % 4][tap % 3];
        const double* const from = &weights[(std::size_t{9} * output + tap) * inputs];
        double* const to = &matrix[static_cast<std::size_t>(output) * inputs];
        for (int input = 0; input < inputs; ++input) to[input] += scale_factor * from[input];
      }
    }
    pack_matrix(matrix, inputs, type,
                static_cast<std::byte*>(out) + entry * get_matrix_bytes(inputs, outputs, type));
  }
}

std::size_t get_symmetric_matrix_bytes(int side, int outputs, Operand type) {
  return get_matrix_bytes(count_distinct_pairs(side + 1), outputs, type) +
         get_matrix_bytes(count_distinct_pairs(side), outputs, type);
}

void pack_symmetric_matrix(std::span<const double> weights, int side, Operand type, void* out) {
  const auto outputs = static_cast<int>(weights.size() / side / side);
  std::vector<double> even, odd;
  for (int output = 0; output < outputs; ++output) {
    const auto at = [&](int a, int b) { return weights[(std::size_t{1} * output * side + a) * side + b]; };
    for (int a = 0; a < side; ++a) {
      for (int b = 0; b < a; ++b) {
        even.push_back((at(a, b) + at(b, a)) / 2);
        odd.push_back((at(a, b) - at(b, a)) / 2);
      }
      even.push_back(at(a, a) / 2);
    }
  }
  pack_matrix(even, count_distinct_pairs(side + 1), type, out);
  pack_matrix(odd, count_distinct_pairs(side), type,
              static_cast<std::byte*>(out) + get_matrix_bytes(count_distinct_pairs(side + 1), outputs, type));
}

std::size_t get_int16_projection_bytes(int head_width, int features) {
  return sizeof(KGroup) * (ceil_div(head_width, 2) * round_up(features, 2 * kNr) + kNr);
}

void pack_int16_projection(std::span<const double> projection, int head_width, void* out) {
  const int features = static_cast<int>(projection.size()) / head_width, padded = round_up(features, 2 * kNr);
  double max_norm = 0x1p-100;
  for (int f = 0; f < features; ++f)
    max_norm = std::max(max_norm, Sizes(projection.subspan(f * head_width, head_width)).norm);
  auto* const k_groups = static_cast<KGroup*>(out);
  for (int i = 0; i < std::ssize(projection); ++i) {
    const int f = i / head_width, d = i % head_width;
    const auto operand =
        static_cast<std::int16_t>(round_to_nearest(projection[i] / max_norm * kInt16ProjectionNorm));
    k_groups[d / 2 * padded + f] |= KGroup{static_cast<std::uint16_t>(operand)} << d % 2 * 16;
  }
  k_groups[ceil_div(head_width, 2) * padded] =
      std::bit_cast<KGroup>(static_cast<float>(65536 * max_norm / kInt16ProjectionNorm));
}

}  // namespace diecast
