// Performer attention, φ(q)(φ(K)ᵀV) / (φ(q)·Σφ(k)), in two kernels: one reduces a sequence's K and V to a
// small context, and the other applies it to each query. Features are computed for a few tokens of one head
// at a time, and stay in the L1 cache.
namespace DIECAST_NAMESPACE::HWY_NAMESPACE {

inline constexpr int kFeatureVectors = kRegisters == 32 ? 4 : 2;

template <Features kKind, int HeadWidth, int Count>
class FeatureMap {
 public:
  static constexpr int kPadded = Projection<HeadWidth, Count>::kPadded, kVectors = ceil_div(Count, kLanes);
  using Head = Rows<HeadWidth, const float>;

  // `memory` has get_performer_temporary() bytes, for the features of up to kMaxQueryTile tokens.
  FeatureMap(const Projection<HeadWidth, Count>& projection, float* memory)
      : projection_(projection), maxima_(memory), features_(memory + kPadded) {}

  HWY_INLINE float* operator[](int token) const { return features_ + token * kPadded; }

  // The maximum projection of the keys, which stabilizes exp(): one for the sequence, or one for each
  // feature.
  void find_maxima(Head keys) const {
    std::fill_n(maxima_, kPadded, kLowest);
    for (const Range chunk : Chunks({0, keys.count}, kMaxQueryTile)) {
      project(keys(chunk));
      for (int token = 0; token < chunk.count; ++token) {
        for (int f = 0; f < Count; f += kLanes)
          store(hn::Max(load(maxima_ + f), load((*this)[token] + f)), maxima_ + f);
      }
    }
    if (kKind == Features::kSoftmax)
      std::fill_n(maxima_, kPadded, *std::max_element(maxima_, maxima_ + Count));
  }

  HWY_INLINE void map_keys(Head keys) const {
    project(keys);
    if constexpr (!is_pointwise(kKind)) exponentiate(keys, [&](int, int f) { return load(maxima_ + f); });
  }

  // At most kLanes queries.
  HWY_INLINE void map_queries(Head queries) const {
    project(queries);
    if constexpr (!is_pointwise(kKind)) {
      PerRow partial(queries.count);
      for (int token = 0; token < queries.count; ++token) {
        Vec max_value = splat(kLowest);
        for_vectors<Count>([&](int f, auto n) {
          max_value = hn::Max(max_value, first_lanes(load((*this)[token] + f), n, max_value));
        });
        partial[token] = max_value;
      }
      const Lanes maxima(partial.reduce(Maximum()));
      exponentiate(queries, [&](int token, int) { return maxima[token]; });
    }
  }

 private:
  // Applies a pointwise feature map too. For the others, it stores only the projection.
  DIECAST_KERNEL void project(Head x) const {
    const auto& projection = projection_.values;
    float* const features = features_;
    for_even_tiles<kVectors, kFeatureVectors>([&](int vector, auto vectors) {
      for_tiles<4>(x.count, [&](int first, auto count) {
        // relu(u) + floor is max(u + floor, floor), so starting from the floor saves an addition.
        Tile<count, vectors> tile(splat(kKind == Features::kRelu ? kKernelFloor : 0));
        tile.run_k_loop(
            HeadWidth, [&](int r, int d) { return splat(x[first + r][d]); },
            [&](int d, int v) { return load(projection[d] + (vector + v) * kLanes); });
        tile.each([&](int r, int v, Vec u) {
          if constexpr (kKind == Features::kRelu) u = clamp_min(kKernelFloor, u);
          if constexpr (kKind == Features::kGelu) u = hn::Add(gelu(u), splat(kKernelFloor));
          if constexpr (kKind == Features::kExp) u = hn::Add(exp(u), splat(kKernelFloor));
          store(u, features + (first + r) * kPadded + (vector + v) * kLanes);
        });
      });
    });
  }

  // Constant factors of φ cancel in the quotient, and are left out.
  HWY_INLINE void exponentiate(Head x, auto max_value) const {
    constexpr bool kSoftmax = kKind == Features::kSoftmax;
    for (const Range group : Chunks({0, x.count}, kLanes)) {
      PerRow squares(kSoftmax ? group.count : 0);
      for (int r = 0; kSoftmax && r < group.count; ++r)
        squares[r] = dot<HeadWidth>(x[group.first + r], x[group.first + r]);
      const Lanes halves(
          hn::Mul(squares.reduce(Sum()), splat(kSoftmax ? 0.5f / std::sqrt(float{HeadWidth}) : 0)));
      for (int r = 0; r < group.count; ++r) {
        float* row = (*this)[group.first + r];
        for_vectors<Count>([&](int f, auto n) {
          const Vec power = first_lanes(
              hn::Sub(hn::Sub(load(row + f), max_value(group.first + r, f)), halves[r]), n, zeros());
          store(hn::Add(exp_of_negative(power), splat(kSoftmax ? kSoftmaxKernelFloor : 0)), row + f);
        });
      }
    }
  }

  const Projection<HeadWidth, Count>& projection_;
  float *maxima_, *features_;
};

// One head's region of a context, in the layout of get_context_floats().
template <int HeadWidth, int Count, class T>
struct HeadContext {
  static constexpr int kPadded = round_up(Count, kNr), kPaddedWidth = round_up(HeadWidth, kNr);
  T* data;

  HeadContext(T* context, int head) : data(context + head * get_context_floats(HeadWidth, Count)) {}
  T* by_value(int d) const { return data + d * kPadded; }
  T* key_sum() const { return by_value(HeadWidth); }
  T* by_feature(int f) const { return by_value(HeadWidth + 1) + f * kPaddedWidth; }
  T* get_extra_row(int row) const { return by_feature(kPadded) + row * round_up(HeadWidth + 1, kNr); }

  // Fills by_feature from finish(d, f), which gives a vector of by_value.
  HWY_INLINE void transpose_from(auto finish) const {
    for (int f = 0; f < Count; f += kLanes) {
      for_vectors<HeadWidth>([&](int d, auto n) {
        transpose([&](int i) { return i < n ? finish(d + i, f) : zeros(); },
                  [&](int i, Vec x) { store(x, by_feature(f + i) + d); });
      });
    }
  }
};

// Accumulates a chunk of a sequence's K and V into its context. Partitioned by heads.
template <int Heads, Features kKind, int HeadWidth, int Count>
DIECAST_KERNEL void performer_context(const Task& task, auto out, auto k, auto v,
                                      const Projection<HeadWidth, Count>& projection, Range chunk,
                                      int sequence_length) {
  const FeatureMap<kKind, HeadWidth, Count> features(projection, task.temporary<float>());
  const Range heads = task.get_partition(Heads);
  for (int head = heads.first; head < heads.end(); ++head) {
    const HeadContext<HeadWidth, Count, float> context(out.data, head);
    const auto keys = read_head<HeadWidth>(k, head);
    if (chunk.first == 0) std::fill(context.by_value(0), context.by_feature(0), 0.0f);
    if constexpr (!is_pointwise(kKind)) features.find_maxima(keys);

    for (const Range tokens : Chunks({0, chunk.count}, kMaxQueryTile)) {
      features.map_keys(keys(tokens));
      const auto values = read_head<HeadWidth>(v(tokens), head);
      for_even_tiles<features.kVectors, kFeatureVectors>([&](int vector, auto vectors) {
        const auto feature = [&](int token, int i) { return load(features[token] + (vector + i) * kLanes); };
        const auto add_to = [&](float* row, int i, Vec sum) {
          store(hn::Add(sum, load(row + (vector + i) * kLanes)), row + (vector + i) * kLanes);
        };
        for_even_tiles<HeadWidth, get_max_tile_rows(vectors)>([&](int first, auto count) {
          Tile<count, vectors> tile;
          tile.run_k_loop(
              tokens.count, [&](int r, int token) { return splat(values[token][first + r]); }, feature);
          tile.each([&](int r, int i, Vec sum) { add_to(context.by_value(first + r), i, sum); });
        });
        Tile<1, vectors> total;
        for (int token = 0; token < tokens.count; ++token) {
          total.each([&](int, int i, Vec& sum) { sum = hn::Add(sum, feature(token, i)); });
        }
        total.each([&](int, int i, Vec sum) { add_to(context.key_sum(), i, sum); });
      });
    }

    if (chunk.end() < sequence_length) continue;
    // Without a projection, φ(k) is a softmax over the sequence, so each feature sums to one.
    context.transpose_from([&](int d, int f) {
      const Vec sum = load(context.by_value(d) + f);
      return kKind == Features::kNoProjection ? hn::Div(sum, load(context.key_sum() + f)) : sum;
    });
    if (kKind == Features::kNoProjection) std::fill_n(context.key_sum(), Count, 1.0f);
  }
}

// out = finish(token, d, features · context), for at most kLanes tokens.
template <class Math, int HeadWidth>
void read_context(auto context, int depth, auto feature, Rows<HeadWidth> out, auto finish) {
  for_even_tiles<ceil_div(HeadWidth, kLanes), 3>([&](int vector, auto vectors) {
    constexpr int kRows =
        std::min<int>(std::bit_floor<unsigned>(get_max_tile_rows(vectors) + (vectors == 3)), kLanes);
    for_tiles<kRows>(out.count, [&](int first, auto count) {
      Tile<count, vectors, Math> tile;
      tile.run_k_loop(
          depth, [&](int r, int f) { return feature(first + r, f); },
          [&](int f, int v) { return load(context.by_feature(f) + (vector + v) * kLanes); });
      tile.each([&](int r, int v, Vec sum) {
        const int d = (vector + v) * kLanes;
        if (d + kLanes <= HeadWidth) return store(finish(first + r, d, sum), out[first + r] + d);
        store<(HeadWidth - 1) % kLanes + 1>(finish(first + r, d, sum), out[first + r] + d);
      });
    });
  });
}

template <int Heads, Features kKind, int HeadWidth, int Count, int Width>
DIECAST_KERNEL void performer_read(const Task& task, Rows<Width> out, auto q, auto contexts,
                                   const Projection<HeadWidth, Count>& projection) {
  const FeatureMap<kKind, HeadWidth, Count> features(projection, task.temporary<float>());
  for (int head = 0; head < Heads; ++head) {
    const HeadContext<HeadWidth, Count, const float> context(contexts.data, head);
    for (const Range tokens : Chunks({0, out.count}, kLanes)) {
      features.map_queries(read_head<HeadWidth>(q(tokens), head));
      PerRow denominators(tokens.count);
      for (int token = 0; token < tokens.count; ++token)
        denominators[token] = dot<Count>(features[token], context.key_sum());
      const Lanes reciprocals(hn::Div(splat(1), denominators.reduce(Sum())));

      read_context<F32>(
          context, Count, [&](int token, int f) { return splat(features[token][f]); },
          get_head<HeadWidth>(out(tokens), head),
          [&](int token, int, Vec sum) { return hn::Mul(sum, reciprocals[token]); });
    }
  }
}

}  // namespace DIECAST_NAMESPACE::HWY_NAMESPACE
