// Softmax attention with both GEMMs in int16 and the softmax in f32. As in query_tile-inl.h, each lane is a
// query.
namespace DIECAST_NAMESPACE::HWY_NAMESPACE {

// Each key block scales its own weights to kMaxWeight, so a long tail of small probabilities does not round
// to zero. With each column of the block's V within kValueLimits, no accumulator overflows.
inline constexpr float kMaxWeight = 11585;
inline constexpr Limits kValueLimits{16300, 16300};
static_assert(1.001 * kMaxWeight * kValueLimits.norm * std::numbers::sqrt2 * 8 < 0x1p31 && kKeyBlock == 128);

// Multiplies R lhs rows, whose K groups are kStep apart, by an rhs of V vectors. As with multiply_tile(), a
// separate function leaves all registers to the accumulators.
template <int R, int V, int kRowStride, int kStep>
DIECAST_KERNEL Tile<R, V, Int16> multiply_int16_tile(int depth, const KGroup* a, const KGroup* b) {
  Tile<R, V, Int16> tile;
  const auto row = [&](int r, int) { return broadcast_k_group(a + r * kRowStride); };
  const auto columns = [&](int, int v) { return load_k_groups(b + v * kLanes); };
#pragma GCC unroll 1
  for (const KGroup* const end = a + depth * kStep; a < end; a += kStep, b += V * kLanes)
    tile.multiply_add(0, row, columns);
  Tile<R, V, Int16> result;
  tile.each([&](int r, int v, Vec sum) { result.accumulators[r][v] = sum; });
  return result;
}

// A view of rows with their mean subtracted.
template <int Width>
struct Centered {
  Rows<Width, const float> rows;
  const float* mean;

  // Writes the mean to `memory`, padded to a multiple of kLanes.
  HWY_INLINE Centered(Rows<Width, const float> in, float* memory) : rows(in), mean(memory) {
    const Vec fraction = splat(1.0f / static_cast<float>(in.count));
    std::fill_n(memory, round_up(Width, kLanes), 0.0f);
    for (int r = 0; r < in.count; ++r) {
      prefetch(in({r + 8, r + 8 < in.count}));
      for_vectors<Width>([&](int d, auto n) {
        store(hn::MulAdd(load(in[r] + d, n), fraction, load(memory + d)), memory + d);
      });
    }
  }

  HWY_INLINE Vec at(int row, int d, auto n) const { return hn::Sub(load(rows[row] + d, n), load(mean + d)); }
};

template <int Width>
HWY_INLINE Rows<Width, const float> stage_rows(Centered<Width> in, Range rows, int, float* staging) {
  const Rows<Width> out{staging, rows.count, round_up(Width, kNr)};
  for (int r = 0; r < rows.count; ++r)
    for_vectors<Width>([&](int d, auto n) { store(in.at(rows.first + r, d, n), out[r] + d); });
  return read_head<Width>(out, 0);
}

// One head's keys and values in int16, and the attention of any queries to them.
//
// K is mean-centered, which changes no probability. Each row of V is written as norm · (cosine · u +
// residual), where u is the direction of V's mean. The norm moves into the weight, as a term of the score,
// and only the residual is quantized: the part along u is summed in f32. Rounding errors are thus relative to
// the largest contribution, probability · norm, and an attention sink with a small value costs the other keys
// no bits.
template <int HeadWidth>
class Int16Head {
 public:
  using Head = Rows<HeadWidth, const float>;

  // `memory` has Int16AttentionBuffers::bytes().
  Int16Head(std::byte* memory, int keys) : keys_(memory, keys, false, 0) {
    const Int16AttentionBuffers buffers(keys, HeadWidth);
    values_ = reinterpret_cast<KGroup*>(memory) + buffers.keys;
    queries_ = values_ + buffers.values;
    transposed_ = queries_ + buffers.queries;
    weights_ = transposed_ + buffers.transposed;
    columns_ = reinterpret_cast<float*>(weights_ + buffers.weights);
    log_norms_ = columns_ + buffers.columns;
    inverse_norms_ = log_norms_ + buffers.value_rows / 3;
    cosines_ = inverse_norms_ + buffers.value_rows / 3;
    maxima_ = log_norms_ + buffers.value_rows;
  }

  DIECAST_KERNEL void quantize_keys(Head k) { keys_.pack(Centered<HeadWidth>(k, key_mean()), 0); }

  // A K group holds two adjacent keys.
  DIECAST_KERNEL void quantize_values(Head v) {
    find_mean_direction(v);
    const Vec inverse_max = splat(1 / value_max_);
    for (const Range group : Chunks({0, v.count}, kLanes)) decompose_values(v, group, inverse_max);
    float* units = value_units();
    for (const Range block : get_key_blocks()) {
      for_vectors<HeadWidth>([&](int d, auto n) {
        const auto get = [=, direction = load(mean_direction() + d), rows = v(block),
                          cosines = cosines_ + block.first,
                          inverse_norms = inverse_norms_ + block.first](int key) {
          const Vec unit_row =
              hn::Mul(load(rows[key] + d, n), hn::Mul(inverse_max, splat(inverse_norms[key])));
          return hn::NegMulAdd(splat(cosines[key]), direction, unit_row);
        };
        store(round_columns(kValueLimits, block.count, get, get_values(block) + d, kPadded), units + d);
      });
      units += kPadded;
    }
  }

  // Writes a row for each key: log2 of its unnormalized probability times the norm of its value. With kAdd,
  // `scores` holds a bias.
  template <bool kAdd, int Width>
  DIECAST_KERNEL void score(Rows<Width> scores, Head q, float scale) {
    constexpr int kVectors = Width / kLanes;
    Lhs queries(reinterpret_cast<std::byte*>(queries_), q.count, false, 0);
    queries.pack(q, 0);
    KGroup* const transposed = transposed_;
    Vec units[kVectors];
    for (int v = 0; v < kVectors; ++v) {
      const auto query = [&](int lane) { return std::min(v * kLanes + lane, q.count - 1); };
      for (int k_group = 0; k_group < Lhs::kGroupCount; k_group += kLanes) {
        transpose([&](int i) { return load_k_groups(queries.k_groups(query(i)) + k_group); },
                  [&](int i, Vec x) { store_k_groups(x, transposed + (k_group + i) * Width + v * kLanes); });
      }
      units[v] = hn::Mul(queries.scales(v * kLanes), splat(scale * kLog2E));
    }

    const Lhs keys = keys_;
    const float* const log_norms = log_norms_;
    float* block_maxima = maxima_;
    for (const Range block : get_key_blocks()) {
      Vec maxima[kVectors];
      for (Vec& max_value : maxima) max_value = splat(kLowest);
      const auto score_tile = [&](int first, auto count) {
        auto tile = multiply_int16_tile<count, kVectors, Lhs::kStride, 1>(Lhs::kGroupCount,
                                                                          keys.k_groups(first), transposed);
        tile.each([&](int r, int v, Vec sum) {
          float* const address = scores.data + std::ptrdiff_t{first + r} * Width + v * kLanes;
          const Vec unit = hn::Mul(keys.scale(first + r), units[v]);
          const Vec log_norm = splat(log_norms[first + r]);
          const Vec score =
              hn::MulAdd(int_to_float(sum), unit, kAdd ? hn::Add(load(address), log_norm) : log_norm);
          store(score, address);
          maxima[v] = hn::Max(maxima[v], score);
        });
      };
      for_tiles<kRows>(block.end(), score_tile, block.first);
      for (int v = 0; v < kVectors; ++v) store(maxima[v], block_maxima + v * kLanes);
      block_maxima += Width;
    }
  }

  // Writes softmax(scores) · V to `out`. `results` is scratch with a row for each feature.
  template <int Width>
  DIECAST_KERNEL void apply_to_values(Rows<HeadWidth> out, Rows<Width> scores, Rows<Width> results) const {
    constexpr int kVectors = Width / kLanes;
    const Rows<Width> maxima{maxima_, 0, Width};
    Vec running_max[kVectors], totals[kVectors], along_mean[kVectors];
    for (int v = 0; v < kVectors; ++v) {
      running_max[v] = splat(kLowest);
      for (int index = 0; index < ceil_div(scores.count, kKeyBlock); ++index)
        running_max[v] = hn::Max(running_max[v], load(maxima[index] + v * kLanes));
      totals[v] = along_mean[v] = zeros();
    }
    std::fill_n(results.data, HeadWidth * Width, 0.0f);

    int index = 0;
    for (const Range block : get_key_blocks()) {
      Vec block_scales[kVectors];
      for (int v = 0; v < kVectors; ++v) {
        const Vec max_value = load(maxima[index] + v * kLanes);
        block_scales[v] = exp2_of_negative(hn::Sub(max_value, running_max[v]));
        const WeightSums sums = write_weights(scores, block, v, max_value);
        totals[v] = hn::MulAdd(sums.probability, block_scales[v], totals[v]);
        along_mean[v] = hn::MulAdd(sums.along_mean, block_scales[v], along_mean[v]);
      }
      const float* const units = value_units() + index * kPadded;
      ++index;
      for_even_tiles<HeadWidth, kRows>([&](int first, auto count) {
        auto tile = multiply_int16_tile<count, kVectors, 1, kPadded>(ceil_div(block.count, 2),
                                                                     get_values(block) + first, weights_);
        tile.each([&](int r, int v, Vec sum) {
          float* const total = results.data + (first + r) * Width + v * kLanes;
          store(hn::MulAdd(int_to_float(sum), hn::Mul(block_scales[v], splat(units[first + r])), load(total)),
                total);
        });
      });
    }

    Vec max_value[kVectors];
    for (int v = 0; v < kVectors; ++v) {
      const Vec reciprocal = hn::Div(splat(1), totals[v]);
      for (int d = 0; d < HeadWidth; ++d) {
        float* const total = results[d] + v * kLanes;
        store(hn::Mul(hn::MulAdd(along_mean[v], splat(mean_direction()[d]), load(total)), reciprocal), total);
      }
      max_value[v] = splat(value_max_);
    }
    transpose_results(out, results.data, Width, max_value);
  }

 private:
  using Lhs = PackedLhs<Operand::kInt16, HeadWidth>;
  static constexpr int kPadded = round_up(HeadWidth, kNr), kRows = kRegisters == 32 ? 8 : 6;
  // Lower bounds that keep 1 / (value_max_ · norm) finite, and keep the floor of 2^-64 on a weight negligible
  // after division by the norm.
  static constexpr float kMinValueMax = 0x1p-90f, kMinSquaredNorm = 0x1p-64f;

  Chunks get_key_blocks() const { return {{0, keys_.rows()}, kKeyBlock}; }
  float* key_mean() const { return columns_; }
  float* mean_direction() const { return columns_ + kPadded; }
  float* value_units() const { return columns_ + 2 * kPadded; }  // a row for each key block
  KGroup* get_values(Range block) const { return values_ + std::ptrdiff_t{block.first / 2} * kPadded; }

  // Sets value_max_, and mean_direction() to a unit vector, or to a shorter one if V's mean is about zero.
  HWY_INLINE void find_mean_direction(Head v) {
    float* const direction = mean_direction();
    const Vec fraction = splat(1.0f / static_cast<float>(v.count));
    Vec max_value = splat(kMinValueMax);
    std::fill_n(direction, kPadded, 0.0f);
    for (int r = 0; r < v.count; ++r) {
      prefetch(v({r + 8, r + 8 < v.count}));
      Vec row_max = zeros();
      for_vectors<HeadWidth>([&](int d, auto n) {
        const Vec x = load(v[r] + d, n);
        row_max = MaxBits()(row_max, hn::Abs(x));
        store(hn::MulAdd(x, fraction, load(direction + d)), direction + d);
      });
      max_value = MaxBits()(max_value, row_max);
    }
    max_value = as_floats(hn::MaxOfLanes(Ints(), as_ints(max_value)));
    value_max_ = hn::GetLane(max_value);
    const auto divide = [&](Vec divisor) {
      for_vectors<HeadWidth>(
          [&](int d, auto) { store(hn::Div(load(direction + d), divisor), direction + d); });
    };
    divide(max_value);
    divide(
        hn::Sqrt(clamp_min(kMinSquaredNorm, hn::SumOfLanes(Floats(), dot<HeadWidth>(direction, direction)))));
  }

  // Fills log_norms_, inverse_norms_ and cosines_ for up to kLanes rows.
  HWY_INLINE void decompose_values(Head v, Range rows, Vec inverse_max) const {
    PerRow squares(rows.count), projections(rows.count);
    for (int r = 0; r < rows.count; ++r) {
      Vec square = zeros(), projection = zeros();
      for_vectors<HeadWidth>([&](int d, auto n) {
        const Vec x = hn::Mul(load(v[rows.first + r] + d, n), inverse_max);
        square = hn::MulAdd(x, x, square);
        projection = hn::MulAdd(x, load(mean_direction() + d), projection);
      });
      squares[r] = square;
      projections[r] = projection;
    }
    // The result is the same for any norm, so a float's bits serve as an approximate logarithm.
    const Vec bits = int_to_float(clamp_min(kMinSquaredNorm, squares.reduce(Sum())));
    const Vec log_norm = hn::MulAdd(bits, splat(0x1p-24f), splat(-63.5f));
    const Vec inverse_norm = exp2_in_range(hn::Neg(log_norm));
    store(log_norm, log_norms_ + rows.first);
    store(inverse_norm, inverse_norms_ + rows.first);
    store(hn::Mul(projections.reduce(Sum()), inverse_norm), cosines_ + rows.first);
  }

  // Sums of the unrounded weights of one key block.
  struct WeightSums {
    Vec probability;  // Σ weight / norm
    Vec along_mean;   // Σ weight · cosine
  };

  // Quantizes the weights kMaxWeight · 2^(score − max_value) for query vector v of a key block.
  template <int Width>
  HWY_INLINE WeightSums write_weights(Rows<Width> scores, Range block, int v, Vec max_value) const {
    const float *const inverse_norms = inverse_norms_, *const cosines = cosines_;
    const auto round_weight = [&](int key, WeightSums& sums) {
      const PowerOfTwo power(
          clamp_min(-64, hn::Sub(load(scores.data + std::ptrdiff_t{key} * Width + v * kLanes), max_value)));
      // A minimax polynomial whose error matches the quantization error.
      const Vec weight = hn::Mul(power.integer_power,
                                 polynomial(power.fraction, 0.0551716f * kMaxWeight, 0.242611f * kMaxWeight,
                                            0.693261f * kMaxWeight, 0.999928f * kMaxWeight));
      sums.probability = hn::MulAdd(weight, splat(inverse_norms[key]), sums.probability);
      sums.along_mean = hn::MulAdd(weight, splat(cosines[key]), sums.along_mean);
      return hn::Add(weight, splat(kRounder));
    };
    WeightSums even{zeros(), zeros()}, odd = even;
    KGroup* k_groups = weights_ + v * kLanes;
    for (int key = block.first; key + 1 < block.end(); key += 2, k_groups += Width)
      store_k_groups(join_low_halves(round_weight(key, even), round_weight(key + 1, odd)), k_groups);
    if (block.count % 2 != 0)
      store_k_groups(join_low_halves(round_weight(block.end() - 1, even), zeros()), k_groups);
    return {hn::Add(even.probability, odd.probability), hn::Add(even.along_mean, odd.along_mean)};
  }

  Lhs keys_;
  KGroup *values_, *queries_, *transposed_, *weights_;
  float *columns_, *maxima_;
  float value_max_ = 1;                           // the largest magnitude in V; norms are relative to it
  float *log_norms_, *inverse_norms_, *cosines_;  // for each row of V
};

// Takes the arguments of attention(), and calls that on a CPU whose int16 GEMM is no faster than f32.
template <int Heads, int Width, class Bias>
void int16_attention(const Task& task, Rows<Width> out, auto q, auto k, auto v, Bias bias, float scale) {
  if constexpr (!Int16::kBeatsF32) {
    attention<Heads>(task, out, q, k, v, bias, scale);
  } else {
    constexpr int kHead = Width / Heads;
    constexpr bool kIsBiased = !std::is_same_v<Bias, NoBias>;
    Int16Head<kHead> rounded(task.temporary<std::byte>(), v.count);
    const ScoringMemory<kHead, decltype(q), Bias> memory(task, v.count, AttentionScratch::Values::kInt16);
    int rounded_head = -1;
    const auto attend = [&](auto vectors, int head, Range queries) {
      if (std::exchange(rounded_head, head) != head) {
        rounded.quantize_keys(prepare_head(get_head<kHead>(k, head), {0, v.count}, memory.keys));
        rounded.quantize_values(read_head<kHead>(v, head));
      }
      constexpr int kWidth = vectors * kLanes;
      const Rows<kWidth> results{memory.tile, kHead, kWidth};
      const Rows<kWidth> scores{results[kHead], v.count, kWidth};
      if constexpr (kIsBiased) write_bias<Bias>(scores, bias.get_head(head), queries, memory.bias);
      rounded.template score<kIsBiased>(
          scores, prepare_head(get_head<kHead>(q, head), queries, memory.queries), scale);
      rounded.apply_to_values(get_head<kHead>(out(queries), head), scores, results);
    };
    for_query_vectors<Heads, kRegisters == 32 ? 3 : 2>(task, out.count, attend);
  }
}

template <int Heads, int Width>
void int16_attention(const Task& task, Rows<Width> out, auto q, auto k, auto v, float scale) {
  int16_attention<Heads>(task, out, q, k, v, NoBias(), scale);
}

}  // namespace DIECAST_NAMESPACE::HWY_NAMESPACE
