// Softmax attention: the partitioning of heads and query tiles among tasks, and the f32 kernels.
namespace DIECAST_NAMESPACE::HWY_NAMESPACE {

// The task's range among `heads` · `count` work items. Each task that touches a head must prepare its K and
// V, so with many tasks each stays within one head.
inline Range partition_heads(const Task& task, int heads, int count) {
  const int partitions_per_head = task.partition_count / heads;
  if (partitions_per_head == 0 ||
      ceil_div(count, partitions_per_head) > ceil_div(heads * count, task.partition_count) + 1)
    return task.get_partition(heads * count);
  const int head = task.partition_index % heads;
  return split_range(count, ceil_div(task.partition_count - head, heads), task.partition_index / heads) +
         head * count;
}

// Calls body(Constant<vector_count>(), head, queries) for the task's partition of the heads × query vectors.
template <int Heads, int MaxVectors>
HWY_INLINE void for_query_vectors(const Task& task, int queries, auto body) {
  const int per_head = ceil_div(queries, kLanes);
  const Range parts = partition_heads(task, Heads, per_head);
  for (int head = parts.first / per_head; head * per_head < parts.end(); ++head) {
    const int first = std::max(parts.first - head * per_head, 0);
    const int vectors = std::min(parts.end() - head * per_head, per_head) - first;
    const int tiles = ceil_div(vectors, MaxVectors);
    for (int index = 0; index < tiles; ++index) {
      const Range span = split_range(vectors, tiles, index) + first;
      const int from = span.first * kLanes;
      with_constant<MaxVectors>(span.count, [&](auto count) {
        body(count, head, Range{from, std::min(count * kLanes, queries - from)});
      });
    }
  }
}

// The same, with a QueryTile in `memory` instead of the vector count.
template <int Heads, int HeadWidth, Mask kMask = Mask::kNone>
HWY_INLINE void for_query_tiles(const Task& task, float* memory, int queries, int keys, auto body) {
  for_query_vectors<Heads, kQueryVectors>(task, queries, [&](auto vectors, int head, Range local) {
    QueryTile<HeadWidth, vectors> tile(memory, kMask == Mask::kCausal ? local.end() : keys);
    body(tile, head, local);
  });
}

// The operands of one tile's QKᵀ, after any norm and rotation.
template <int HeadWidth>
struct QkOperands {
  int head;
  Range queries;
  Rows<HeadWidth, const float> q, k;
};

// Calls body(tile, operands) for the task's partition. A head's K is prepared once for all of its tiles.
template <int Heads, Mask kMask, int HeadWidth, class In, class Bias>
HWY_INLINE void for_each_qk_tile(const Task& task, auto q, auto k, ScoringMemory<HeadWidth, In, Bias> memory,
                                 auto body) {
  const int key_count = get_stored_rows(k).count;
  int head_of_keys = -1;
  Rows<HeadWidth, const float> keys{};
  for_query_tiles<Heads, HeadWidth, kMask>(
      task, memory.tile, get_stored_rows(q).count, key_count, [&](auto& tile, int head, Range queries) {
        if (std::exchange(head_of_keys, head) != head)
          keys = prepare_head(get_head<HeadWidth>(k, head), {0, key_count}, memory.keys);
        const auto local = prepare_head(get_head<HeadWidth>(q, head), queries, memory.queries);
        body(tile, QkOperands<HeadWidth>{head, queries, local, keys});
      });
}

// Computes the tile's scores and their softmax, and prefetches `next`.
template <Mask kMask, int HeadWidth, class Bias>
HWY_INLINE void write_softmax(auto& tile, const QkOperands<HeadWidth>& operands, Bias bias,
                              float* bias_memory, float scale, Rows<HeadWidth, const float> next) {
  constexpr bool kIsBiased = !std::is_same_v<Bias, NoBias>, kIsCausal = kMask == Mask::kCausal;
  if constexpr (kIsBiased) {
    write_bias<Bias>(tile.scores(), bias.get_head(operands.head), operands.queries, bias_memory);
  } else if constexpr (kIsCausal) {
    std::fill(tile.scores()[0], tile.scores()[operands.queries.end()], 0.0f);
  }
  if constexpr (kIsCausal) fill_later_keys(tile.scores(), operands.queries, -INFINITY);
  tile.template score<kIsBiased || kIsCausal>(operands.q, operands.k, scale, next);
  tile.softmax();
  // exp2_of_negative() never returns exactly zero.
  if constexpr (kIsCausal) fill_later_keys(tile.scores(), operands.queries, 0);
}

// `q` and `k` are Rows, which may be Normed and then Rotary. `bias` is RelativePositions.
template <int Heads, Mask kMask = Mask::kNone, int Width, class Bias>
void attention(const Task& task, Rows<Width> out, auto q, auto k, auto v, Bias bias, float scale) {
  constexpr int kHead = Width / Heads;
  // Each query tile reads all of V several times. In a long sequence, its strided rows would cause cache set
  // conflicts and TLB misses, so V is copied to contiguous memory first.
  const Rows<kHead> contiguous{task.temporary<float>(), v.count, round_up(kHead, kNr)};
  const bool copies_values = std::min(out.count, v.count) >= kMinOnlineSoftmaxKeys;
  int copied_head = -1;
  const ScoringMemory<kHead, decltype(q), Bias> memory(task, v.count, AttentionScratch::Values::kContiguous);
  for_each_qk_tile<Heads, kMask>(task, q, k, memory, [&](auto& tile, const QkOperands<kHead>& operands) {
    const int head = operands.head;
    if (copies_values && std::exchange(copied_head, head) != head)
      copy(task, contiguous, read_head<kHead>(v, head));
    const auto values = copies_values ? read_head<kHead>(contiguous, 0) : read_head<kHead>(v, head);
    const Rows<kHead> local = get_head<kHead>(out(operands.queries), head);
    if constexpr (std::is_same_v<Bias, NoBias> && kMask == Mask::kNone) {
      if (v.count >= tile.kMinOnlineKeys)
        return tile.attend_online(operands.q, operands.k, values, scale, local);
    }
    write_softmax<kMask>(tile, operands, bias, memory.bias, scale, values);
    tile.apply_to_values(values, local);
  });
}

template <int Heads, Mask kMask = Mask::kNone, int Width>
void attention(const Task& task, Rows<Width> out, auto q, auto k, auto v, float scale) {
  attention<Heads, kMask>(task, out, q, k, v, NoBias(), scale);
}

// Writes the attention probabilities. The rows of `out` are [head, query].
template <int Heads, Mask kMask = Mask::kNone, int Keys, class Queries, class Bias>
void attention_map(const Task& task, Rows<Keys> out, Queries q, auto k, Bias bias, float scale) {
  constexpr int kHead = Queries::kWidth / Heads;
  const ScoringMemory<kHead, Queries, Bias> memory(task, get_stored_rows(k).count,
                                                   AttentionScratch::Values::kNone);
  for_each_qk_tile<Heads, kMask>(task, q, k, memory, [&](auto& tile, const QkOperands<kHead>& operands) {
    write_softmax<kMask>(tile, operands, bias, memory.bias, scale, operands.k);
    const Rows<Keys> local = out(operands.queries + operands.head * get_stored_rows(q).count);
    // A causal tile has no scores for the keys after its last query.
    for (int query = 0; query < local.count && kMask == Mask::kCausal; ++query)
      std::fill_n(local[query], Keys, 0.0f);
    tile.for_probabilities(local.count,
                           [&](int query, int key, float probability) { local[query][key] = probability; });
  });
}

template <int Heads, Mask kMask = Mask::kNone, int Keys>
void attention_map(const Task& task, Rows<Keys> out, auto q, auto k, float scale) {
  attention_map<Heads, kMask>(task, out, q, k, NoBias(), scale);
}

}  // namespace DIECAST_NAMESPACE::HWY_NAMESPACE
