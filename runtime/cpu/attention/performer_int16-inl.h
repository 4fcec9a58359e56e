// The Performer with ReLU features, in int16. A feature is the high half of an int32 accumulator, and is
// never converted to float. The floor that φ adds is handled separately, in f32.
namespace DIECAST_NAMESPACE::HWY_NAMESPACE {

inline constexpr float kTwoOnes = std::bit_cast<float>(0x00010001);

// Packs the ReLU of the high halves of two accumulator vectors into int16 pairs.
HWY_INLINE Vec join_features(Vec first, Vec second) {
  const UintVec highs =
      hn::Or(hn::ShiftRight<16>(as_uints(first)), hn::And(as_uints(second), hn::Set(Uints(), 0xffff0000)));
  return as_floats(hn::Max(as_halves(highs), hn::Zero(Halves())));
}

// Per-lane statistics of the values that will be multiplied by features and accumulated.
struct Summands {
  Vec total, size, max_value;

  // Measures summand(0) to summand(count - 1).
  HWY_INLINE Summands(int count, auto summand) : total(zeros()), size(zeros()), max_value(zeros()) {
    for (int i = 0; i < count; ++i) {
      const Vec x = summand(i);
      total = hn::Add(total, x);
      size = hn::Add(size, hn::Abs(x));
      max_value = hn::Max(max_value, hn::Abs(x));
    }
  }

  // Features are below 2^15, so no accumulator overflows while Σ|x| is below 2^16 quantization steps.
  HWY_INLINE Vec step() const {
    const Vec by_size = hn::Mul(size, splat(1.0f / 65000)), by_max = hn::Mul(max_value, splat(1.0f / 32700));
    return clamp_min(kTiny, hn::IfThenElse(hn::Gt(by_max, by_size), by_max, by_size));
  }
};

template <int HeadWidth, int Count>
class Int16Features {
 public:
  static constexpr int kPadded = Int16Projection<HeadWidth, Count>::kPadded, kGroup = 4;
  using Head = Rows<HeadWidth, const float>;

  // Uses the start of get_performer_temporary() bytes.
  Int16Features(const Int16Projection<HeadWidth, Count>& projection, KGroup* memory)
      : projection_(projection), tokens_(memory) {}
  // The rest of those bytes. They are written and read as floats, even where the bits are pairs of int16.
  float* end() const { return reinterpret_cast<float*>(tokens_ + kMaxQueryTile * kStride); }

  static HWY_INLINE Vec get_max_abs(const float* token, Vec max_value = zeros()) {
    for_vectors<HeadWidth>(
        [&](int d, auto n) { max_value = MaxBits()(max_value, hn::Abs(load(token + d, n))); });
    return max_value;
  }
  static HWY_INLINE Vec build_step(Vec max_value) {
    return hn::Mul(clamp_min(kTiny, max_value),
                   splat(std::max(1.0f / 32700, std::sqrt(float{HeadWidth}) / (2 * kInt16ProjectionNorm))));
  }

  // Calls take(token, vector, tile) with the accumulators of kGroup tokens at a time. Missing tokens are
  // zeros.
  HWY_INLINE void project(Head x, auto per_step, auto take) const {
    for (int token = 0; token < round_up(x.count, kGroup); ++token) {
      KGroup* const k_groups = tokens_ + token * kStride;
      if (token >= x.count) {
        std::fill_n(k_groups, kStride, 0);
        continue;
      }
      for_vectors<HeadWidth>([&](int d, auto n) {
        store_operands<std::uint16_t>(round_scaled(load(x[token] + d, n), per_step(token)), k_groups, d);
      });
    }
    for_even_tiles<kPadded / kLanes / 2, kFeatureVectors / 2>([&](int pair, auto pairs) {
      for (int first = 0; first < x.count; first += kGroup) {
        Tile<kGroup, 2 * pairs, Int16> tile(as_floats(hn::Set(Uints(), 0x8000)));  // rounds the high half
        tile.run_k_loop(
            ceil_div(HeadWidth, 2),
            [&](int r, int d) { return broadcast_k_group(&tokens_[(first + r) * kStride + d]); },
            [&](int d, int v) { return load_k_groups(&projection_.k_groups[d][(2 * pair + v) * kLanes]); });
        take(first, 2 * pair, tile);
      }
    });
  }

 private:
  static constexpr int kStride = round_up(HeadWidth, kNr) / 2;
  const Int16Projection<HeadWidth, Count>& projection_;
  KGroup* tokens_;
};

// The extra rows of a context. Each has an entry for each value feature, and then one for the denominator.
enum ExtraRow { kValueSums, kSteps, kFloors };

// Quantizes by_feature and key_sum to int16 pairs. The keys' floor is excluded: it is only a few quantization
// steps, but is the entire result for a query that shares no feature with the keys.
template <int Count, int HeadWidth, int Padded>
HWY_INLINE void finish_int16_context(HeadContext<HeadWidth, Padded, float> context, int sequence_length) {
  constexpr float kMinFloor = Count * kKernelFloor * kKernelFloor;
  float* const value_sums = context.get_extra_row(kValueSums);
  value_sums[HeadWidth] = static_cast<float>(sequence_length);
  context.transpose_from([&](int d, int f) { return load(context.by_value(d) + f); });
  for (int d = 0; d < HeadWidth; d += kLanes) {
    const Summands column(Count, [&](int f) { return load(context.by_feature(f) + d); });
    store(column.step(), context.get_extra_row(kSteps) + d);
    store(hn::MulAdd(column.total, splat(kKernelFloor), hn::Mul(load(value_sums + d), splat(kMinFloor))),
          context.get_extra_row(kFloors) + d);
    const Vec per_step = hn::Div(splat(1), column.step());
    const auto rounded = [&](int f) { return round_scaled(load(context.by_feature(f) + d), per_step); };
    for (int k_group = 0; k_group < Padded / 2; ++k_group) {
      const int f = k_group + k_group / kLanes * kLanes;
      store(join_low_halves(rounded(f), rounded(f + kLanes)), context.by_feature(k_group) + d);
    }
  }

  Vec total = zeros();
  for (int f = 0; f < Padded; f += kLanes) total = hn::Add(total, load(context.key_sum() + f));
  const float sum = hn::GetLane(hn::SumOfLanes(Floats(), total)), step = std::max(sum / 32700, kTiny);
  context.get_extra_row(kSteps)[HeadWidth] = step;
  context.get_extra_row(kFloors)[HeadWidth] = kKernelFloor * sum + kMinFloor * value_sums[HeadWidth];
  const auto rounded = [&](int f) { return round_scaled(load(context.key_sum() + f), splat(1 / step)); };
  for (int f = 0; f < Padded; f += 2 * kLanes)
    store(join_low_halves(rounded(f), rounded(f + kLanes)), context.key_sum() + f / 2);
}

// A K group holds two adjacent tokens. A column of ones after the values yields Σ φ(k).
template <int Heads, Features kKind, int HeadWidth, int Count>
  requires(kKind == Features::kRelu)
DIECAST_KERNEL void performer_context(const Task& task, auto out, auto k, auto v,
                                      const Int16Projection<HeadWidth, Count>& projection, Range chunk,
                                      int sequence_length) {
  using Map = Int16Features<HeadWidth, Count>;
  constexpr int kPadded = Map::kPadded, kStride = round_up(HeadWidth + 1, kNr);
  const Map map(projection, task.temporary<KGroup>());
  float *const features = map.end(), *const value_k_groups = features + kMaxQueryTile / 2 * kPadded;
  float* const units = value_k_groups + kMaxQueryTile / 2 * kStride;
  const Range heads = task.get_partition(Heads);
  for (int head = heads.first; head < heads.end(); ++head) {
    const HeadContext<HeadWidth, kPadded, float> context(out.data, head);
    if (chunk.first == 0) {
      std::fill(context.by_value(0), context.by_feature(0), 0.0f);
      std::fill_n(context.get_extra_row(kValueSums), kStride, 0.0f);
    }
    for (const Range tokens : Chunks({0, chunk.count}, kMaxQueryTile)) {
      const auto keys = read_head<HeadWidth>(k(tokens), head), values = read_head<HeadWidth>(v(tokens), head);
      Vec max_value = zeros();
      for (int token = 0; token < tokens.count; ++token) max_value = Map::get_max_abs(keys[token], max_value);
      const Vec step = Map::build_step(as_floats(hn::MaxOfLanes(Ints(), as_ints(max_value))));
      const Vec per_step = hn::Div(splat(1), step), unit = hn::Mul(step, splat(projection.scale));
      map.project(
          keys, [&](int) { return per_step; },
          [&](int first, int vector, auto& tile) {
            tile.each([&](int r, int i, Vec sum) {
              if (r % 2 == 0)
                store(join_features(sum, tile.accumulators[r | 1][i]),
                      features + (first + r) / 2 * kPadded + (vector + i) * kLanes);
            });
          });

      const int pairs = ceil_div(tokens.count, 2);
      for_vectors<HeadWidth>([&](int d, auto n) {
        const Summands column(tokens.count, [&](int token) { return load(values[token] + d, n); });
        store(hn::Add(column.total, load(context.get_extra_row(kValueSums) + d)),
              context.get_extra_row(kValueSums) + d);
        store(hn::Mul(column.step(), unit), units + d);
        const Vec per_value_step = hn::Div(splat(1), column.step());
        // The padding token has zero features, so its value is irrelevant.
        const auto rounded = [&](int token) {
          return round_scaled(load(values[std::min(token, tokens.count - 1)] + d, n), per_value_step);
        };
        for (int pair = 0; pair < pairs; ++pair)
          store(join_low_halves(rounded(2 * pair), rounded(2 * pair + 1)),
                value_k_groups + pair * kStride + d);
      });
      for (int pair = 0; pair < pairs; ++pair) value_k_groups[pair * kStride + HeadWidth] = kTwoOnes;
      units[HeadWidth] = hn::GetLane(unit);

      for_even_tiles<kPadded / kLanes, kFeatureVectors>([&](int vector, auto vectors) {
        for_even_tiles<HeadWidth + 1, get_max_tile_rows(vectors)>([&](int first, auto count) {
          Tile<count, vectors, Int16> tile;
          tile.run_k_loop(
              pairs, [&](int r, int pair) { return splat(value_k_groups[pair * kStride + first + r]); },
              [&](int pair, int i) { return load(features + pair * kPadded + (vector + i) * kLanes); });
          tile.each([&](int r, int i, Vec sum) {
            float* const total = context.by_value(first + r) + (vector + i) * kLanes;
            store(hn::MulAdd(int_to_float(sum), splat(units[first + r]), load(total)), total);
          });
        });
      });
    }
    if (chunk.end() == sequence_length) finish_int16_context<Count>(context, sequence_length);
  }
}

// A K group holds features from two adjacent vectors.
template <int Heads, Features kKind, int HeadWidth, int Count, int Width>
  requires(kKind == Features::kRelu)
DIECAST_KERNEL void performer_read(const Task& task, Rows<Width> out, auto q, auto contexts,
                                   const Int16Projection<HeadWidth, Count>& projection) {
  using Map = Int16Features<HeadWidth, Count>;
  constexpr int kGroupCount = Map::kPadded / 2;
  const Map map(projection, task.temporary<KGroup>());
  float* const features = map.end();
  for (int head = 0; head < Heads; ++head) {
    const HeadContext<HeadWidth, Map::kPadded, const float> context(contexts.data, head);
    const float *const steps = context.get_extra_row(kSteps), *const floors = context.get_extra_row(kFloors);
    const float* const value_sums = context.get_extra_row(kValueSums);
    for (const Range tokens : Chunks({0, out.count}, kLanes)) {
      const auto queries = read_head<HeadWidth>(q(tokens), head);
      PerRow partial(tokens.count);
      for (int token = 0; token < tokens.count; ++token) partial[token] = Map::get_max_abs(queries[token]);
      const Vec step = Map::build_step(partial.reduce(MaxBits())),
                unit = hn::Mul(step, splat(projection.scale));
      const Lanes per_step(hn::Div(splat(1), step));
      map.project(
          queries, [&](int token) { return per_step[token]; },
          [&](int first, int vector, auto& tile) {
            tile.each([&](int r, int i, Vec sum) {
              if (i % 2 == 0)
                store(join_features(sum, tile.accumulators[r][i | 1]),
                      features + (first + r) * kGroupCount + (vector + i) / 2 * kLanes);
            });
          });

      PerRow totals(tokens.count);
      for (int token = 0; token < tokens.count; ++token) {
        const float* const local = features + token * kGroupCount;
        partial[token] = int_to_float(dot<kGroupCount, Int16>(local, context.key_sum()));
        Vec total = zeros();
        for_vectors<kGroupCount>(
            [&](int i, auto n) { total = Int16::dot(load(local + i, n), splat(kTwoOnes), total); });
        totals[token] = int_to_float(total);
      }
      // The query's features times the keys' floor.
      const Vec floored = hn::Mul(totals.reduce(Sum()), hn::Mul(unit, splat(kKernelFloor)));
      const Vec denominator =
          hn::MulAdd(partial.reduce(Sum()), hn::Mul(unit, splat(steps[HeadWidth])),
                     hn::MulAdd(floored, splat(value_sums[HeadWidth]), splat(floors[HeadWidth])));
      const Vec reciprocal = hn::Div(splat(1), denominator);
      const Lanes accumulator_scales(hn::Mul(unit, reciprocal)),
          value_sum_scales(hn::Mul(floored, reciprocal)), floor_scales(reciprocal);
      read_context<Int16>(
          context, kGroupCount,
          [&](int token, int k_group) { return splat(features[token * kGroupCount + k_group]); },
          get_head<HeadWidth>(out(tokens), head),
          [&](int token, int d, Vec sum) {
            return hn::MulAdd(hn::Mul(int_to_float(sum), load(steps + d)), accumulator_scales[token],
                              hn::MulAdd(load(value_sums + d), value_sum_scales[token],
                                         hn::Mul(load(floors + d), floor_scales[token])));
          });
    }
  }
}

}  // namespace DIECAST_NAMESPACE::HWY_NAMESPACE
