// The stages of FlashAttention's pipeline.
#pragma once

#include "scoring.h"

namespace DIECAST_NAMESPACE::cuda {

// One head's key or value block in shared memory, zero-padded to a multiple of kTile columns.
template <int HeadWidth, class T>
class KvStage {
 public:
  static constexpr int kKeys = count_staged_keys(sizeof(T)), kPitch = get_stage_pitch(HeadWidth);

  DIECAST_DEVICE KvStage(const Task& task, int index)
      : rows_{task.temporary<T>() + index * kKeys * kPitch, kKeys, kPitch},
        thread_count_(task.warp_count * kLanes) {}

  // Loads rows from `first` on, clamping to the last row. Complete after wait_for_copies() and a barrier.
  template <class From>
  DIECAST_DEVICE void load(Rows<HeadWidth, From> from, int first) const {
    const auto source = [&](int r) { return from[min(first + r, from.count - 1)]; };
    if (HeadWidth == kPadded && std::is_same_v<const From, const T> && is_global(from.data)) {
      for_each_vector<16 / sizeof(T)>(from.count - first, [&](int r, int column, bool is_needed) {
        copy_async(rows_[r] + column, source(r) + column, is_needed);
      });
    } else {
      for_each_vector<4>(from.count - first, [&](int r, int column, bool is_needed) {
        if (is_needed) store_vec4<kPadded>(load_vec4<HeadWidth, T>(source(r), column), rows_[r], column);
      });
    }
  }

  // Overload for Normed or Rotary keys.
  template <class View>
    requires kIsAdapted<View>
  DIECAST_DEVICE void load(const View& from, int first) const {
    const int tokens = get_stored_rows(from).count;
    for_each_vector<kPadded / 4>(tokens - first, [&](int r, int, bool is_needed) {
      if (!is_needed) return;
      const HeadRow<View> row(from, min(first + r, tokens - 1));
      DIECAST_UNROLL
      for (int d = 0; d < count_tiles(HeadWidth); ++d) {
        const int column = get_first_column<kContiguous>(d);
        store_vec4<kPadded>(row.template load<kContiguous>(column), rows_[r], column);
      }
    });
  }

  // Loads column tile `d` of rows 16j to 16j + 15, in kMma order.
  template <bool kTransposed>
  DIECAST_DEVICE Tile<T> load_operand(int j, int d) const {
    if constexpr (std::is_same_v<T, float>) {
      const Tile<T> loaded = load_tile<T, kMma>(rows_, j * kTile, d);
      return kTransposed ? transpose_tile(loaded) : loaded;
    } else {
      return load_shared_tile<Side::kRhs, kTransposed>(rows_[j * kTile] + d * kTile, kPitch, lane_);
    }
  }

 private:
  static constexpr int kPadded = count_tiles(HeadWidth) * kTile;

  // Calls body(row, column, is_needed) for every Step-th column. Only the tiles that hold `key_count` keys
  // are needed.
  template <unsigned Step, class Body>
  DIECAST_DEVICE void for_each_vector(int key_count, Body body) const {
    constexpr unsigned kSteps = kPadded / Step;
    const unsigned thread = thread_index();
    DIECAST_UNROLL
    for (unsigned first = 0; first < kKeys * kSteps; first += thread_count_) {
      // With whole rows per round, a thread keeps its column and the addresses differ by constants.
      const bool has_whole_rows = thread_count_ % kSteps == 0;
      const auto r =
          static_cast<int>(has_whole_rows ? first / kSteps + thread / kSteps : (first + thread) / kSteps);
      const auto column = static_cast<int>((has_whole_rows ? thread : first + thread) % kSteps * Step);
      body(r, column, r < min(kKeys, round_up(key_count, kTile)));
    }
  }

  Rows<kPadded, T> rows_;
  unsigned thread_count_, lane_ = lane_index();
};

}  // namespace DIECAST_NAMESPACE::cuda
