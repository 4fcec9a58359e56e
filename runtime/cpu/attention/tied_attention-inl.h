// Tied attention: all sequences share one score matrix for each head.
namespace DIECAST_NAMESPACE::HWY_NAMESPACE {

enum class Tie { kEven, kWeighted };  // kEven divides the scores by √(sequence count)

// One head of a sequence. Indices past the end, which are only prefetched, are clamped.
template <int HeadWidth>
HWY_INLINE auto head_in_sequence(auto sequences, int sequence, int head) {
  return read_head<HeadWidth>(sequences[std::min(sequence, sequences.count - 1)], head);
}

// Computes the softmax of the sum of all sequences' scores in `tile`.
template <int HeadWidth, Tie kTie>
void score_sequences(auto& tile, auto q, auto k, int head, Range queries, float scale) {
  const auto at = [&](auto sequences, int sequence) {
    return head_in_sequence<HeadWidth>(sequences, sequence, head);
  };
  if (kTie == Tie::kEven) scale /= std::sqrt(static_cast<float>(q.count));
  for (int sequence = 0; sequence < q.count; ++sequence) {
    prefetch(at(q, sequence + 1)(queries));
    if (sequence == 0)
      tile.template score<false>(at(q, sequence)(queries), at(k, sequence), scale, at(k, sequence + 1));
    if (sequence > 0)
      tile.template score<true>(at(q, sequence)(queries), at(k, sequence), scale, at(k, sequence + 1));
  }
  tile.softmax();
}

template <int HeadWidth>
void apply_to_sequences(const auto& tile, auto out, auto v, int head, Range queries) {
  for (int sequence = 0; sequence < out.count; ++sequence) {
    prefetch(head_in_sequence<HeadWidth>(out, sequence + 1, head)(queries));
    tile.apply_to_values(head_in_sequence<HeadWidth>(v, sequence, head),
                         get_head<HeadWidth>(out[sequence](queries), head),
                         head_in_sequence<HeadWidth>(v, sequence + 1, head));
  }
}

template <int Heads, Tie kTie, int Width>
void tied_attention(const Task& task, Sequences<Width> out, auto q, auto k, auto v, float scale) {
  constexpr int kHead = Width / Heads;
  for_query_tiles<Heads, kHead>(task, task.temporary<float>(), out.first.count, k.first.count,
                                [&](auto& tile, int head, Range queries) {
                                  score_sequences<kHead, kTie>(tile, q, k, head, queries, scale);
                                  apply_to_sequences<kHead>(tile, out, v, head, queries);
                                });
}

// Writes the probabilities of tied attention as [query, key, head].
template <Tie kTie, class Out, class Queries>
void tied_map(const Task& task, Out out, Queries q, auto k, float scale) {
  constexpr int kHeads = Out::kWidth, kHead = Queries::kWidth / kHeads;
  const auto feature_map = as_sequences(out);
  for_query_tiles<kHeads, kHead>(
      task, task.temporary<float>(), feature_map.count, feature_map.count,
      [&](auto& tile, int head, Range queries) {
        score_sequences<kHead, kTie>(tile, as_sequences(q), as_sequences(k), head, queries, scale);
        tile.for_probabilities(queries.count, [&](int query, int key, float probability) {
          feature_map[queries.first + query][key][head] = probability;
        });
      });
}

// Attention with given scores of [query, key, head].
template <Given kGiven, class Out, class Scores>
void given_attention(const Task& task, Out out, Scores scores, auto v) {
  constexpr int kHeads = Scores::kWidth, kHead = Out::kWidth / kHeads;
  const auto feature_map = as_sequences(scores);
  for_query_tiles<kHeads, kHead>(
      task, task.temporary<float>(), feature_map.count, feature_map.count,
      [&](auto& tile, int head, Range queries) {
        tile.template load_scores<kGiven>(
            queries.count, [&](int query, int key) { return feature_map[queries.first + query][key][head]; });
        apply_to_sequences<kHead>(tile, as_sequences(out), as_sequences(v), head, queries);
      });
}

}  // namespace DIECAST_NAMESPACE::HWY_NAMESPACE
