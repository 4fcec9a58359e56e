// The optional parts of attention's scores: QK norm, rotary positions, relative position bias and the causal
// mask.
namespace DIECAST_NAMESPACE::HWY_NAMESPACE {

template <int HeadWidth, int Width, class T>
HWY_INLINE Rows<HeadWidth, const float> read_head(Rows<Width, T> rows, int head) {
  return {rows.data + head * HeadWidth, rows.count, rows.stride};
}

// The regions of an AttentionScratch, for queries and keys of type In and a bias of type Bias.
template <int HeadWidth, class In, class Bias>
struct ScoringMemory {
  float *tile, *bias, *queries, *keys;

  ScoringMemory(const Task& task, int key_count, AttentionScratch::Values values) {
    AttentionScratch layout{key_count, HeadWidth, values};
    if constexpr (!std::is_same_v<Bias, NoBias>) layout.bias_entries = Bias::kEntries;
    layout.stages_queries_and_keys = requires(In in) { in.rows; };
    tile = task.after(layout.get_tile_offset()).temporary<float>();
    bias = task.after(layout.get_bias_offset()).temporary<float>();
    queries = task.after(layout.get_staged_queries_offset()).temporary<float>();
    keys = task.after(layout.get_staged_keys_offset()).temporary<float>();
  }
};

// Returns a range of one head's tokens with any norm and rotation applied, which uses `staging`.
template <int Width, class T>
HWY_INLINE Rows<Width, const float> prepare_head(Rows<Width, T> in, Range tokens, float*) {
  return read_head<Width>(in(tokens), 0);
}

template <class In, Norm kKind>
DIECAST_KERNEL Rows<In::kWidth, const float> prepare_head(Normed<In, kKind> in, Range tokens,
                                                          float* staging) {
  const Rows<In::kWidth> out{staging, tokens.count, round_up(In::kWidth, kNr)};
  for (const Range group : Chunks(tokens.local(), kLanes))
    normalize_group(out(group), in, tokens.first + group.first, 0);
  return read_head<In::kWidth>(out, 0);
}

template <class In, class Angles>
DIECAST_KERNEL Rows<In::kWidth, const float> prepare_head(Rotary<In, Angles> in, Range tokens,
                                                          float* staging) {
  const Rows<In::kWidth, const float> unrotated = prepare_head(in.rows, tokens, staging);
  const Rows<In::kWidth> out{staging, tokens.count, round_up(In::kWidth, kNr)};
  for (int r = 0; r < tokens.count; ++r) {
    for_vectors<In::kWidth>([&](int i, auto n) {
      const Vec x = load(unrotated[r] + i, n);
      const Vec angles = load(in.angles[tokens.first + r] + i, n);
      const Vec sines = hn::OddEven(hn::DupEven(angles), hn::Neg(angles));
      store(hn::MulAdd(hn::Shuffle2301(x), sines, hn::Mul(x, hn::DupOdd(angles))), out[r] + i, n);
    });
  }
  return read_head<In::kWidth>(out, 0);
}

// Initializes a tile's scores, [keys, queries], to a head's bias as base-2 logits. `memory` is the bias
// region of an AttentionScratch, which follows the scores.
template <class Bias, int Width>
DIECAST_KERNEL void write_bias(Rows<Width> scores, const float* table, Range queries, float* memory) {
  float* const entries = memory + kNr;
  for_vectors<Bias::kEntries>(
      [&](int i, auto n) { store(hn::Mul(load(table + i, n), splat(kLog2E)), entries + i); });
  store(zeros(), entries + Bias::kEntries);

  // Adjacent queries in a grid row have adjacent entries, so each such span is one vector move. The next span
  // overwrites what it stores past its end.
  struct Run {
    int lane, offset;
  } runs[Width];
  int run_count = 0;
  const int leading = std::clamp(Bias::kLeading - queries.first, 0, queries.count);
  for (int lane = leading; lane < Width; ++run_count) {
    const int query = std::max(std::min(queries.first + lane, queries.end() - 1), Bias::kLeading);
    const int left_in_row = Bias::kGridWidth - (query - Bias::kLeading) % Bias::kGridWidth;
    runs[run_count] = {lane, Bias::get_offset(query)};
    lane += lane < queries.count ? std::min(left_in_row, kLanes) : kLanes;
  }

  for (int key = 0; key < scores.count; ++key) {
    if (key < Bias::kLeading) {
      std::fill_n(scores[key], Width, entries[Bias::entry(Bias::kLeading, key)]);
    } else {
      const float* const from = entries + Bias::kOffsets / 2 - Bias::get_offset(key);
      for (int i = 0; i < run_count; ++i) store(load(from + runs[i].offset), scores[key] + runs[i].lane);
    }
    for (int lane = 0; lane < leading; ++lane) scores[key][lane] = entries[Bias::entry(0, key)];
  }
}

// Sets the scores of the keys that follow each query to `value`.
template <int Width>
HWY_INLINE void fill_later_keys(Rows<Width> scores, Range queries, float value) {
  for (int lane = 1; lane < queries.count; ++lane) std::fill_n(scores[queries.first + lane], lane, value);
}

}  // namespace DIECAST_NAMESPACE::HWY_NAMESPACE
