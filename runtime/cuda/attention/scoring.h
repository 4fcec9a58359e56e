// Score modifiers of softmax attention: QK norm, rotary positions, bias and causal mask.
#pragma once

#include "../gemm/tile.h"
#include "../norm.h"

namespace DIECAST_NAMESPACE::cuda {

// True if View wraps Rows in Normed or Rotary.
template <class View>
inline constexpr bool kIsAdapted = !std::is_same_v<View, decltype(get_stored_rows(std::declval<View>()))>;

// One token of a head, distributed over four adjacent lanes. The constructor is warp-collective.
template <class View>
class HeadRow {
 public:
  DIECAST_DEVICE HeadRow(const View& view, int row) : row_(view[row]) {}

  template <int Gap>
  DIECAST_DEVICE Vec4<float> load(int column) const {
    return load_vec4<View::kWidth, float, Gap>(row_, column);
  }

 private:
  const Element<View>* row_;
};

template <class In, Norm kKind>
class HeadRow<Normed<In, kKind>> : public NormedRow<In, kKind, 4> {
 public:
  DIECAST_DEVICE HeadRow(const Normed<In, kKind>& view, int row) : NormedRow<In, kKind, 4>(view, row) {}
};

template <class In, class Angles>
class HeadRow<Rotary<In, Angles>> {
 public:
  DIECAST_DEVICE HeadRow(const Rotary<In, Angles>& view, int row)
      : unrotated_(view.rows, row), angles_(view.angles, row) {}

  template <int Gap>
  DIECAST_DEVICE Vec4<float> load(int column) const {
    const Vec4<float> x = unrotated_.template load<Gap>(column);
    const Vec4<float> angles = angles_.template load<Gap>(column);
    return make_vec4([&](int i) {
      const float sine = i % 2 == 0 ? -angles.at[i] : angles.at[i - 1];
      return x.at[i] * angles.at[i | 1] + x.at[i ^ 1] * sine;
    });
  }

 private:
  HeadRow<In> unrotated_;
  HeadRow<Angles> angles_;
};

// Sixteen tokens of a head as tiles of T. Token indices are clamped to the last token.
template <class T, class View>
class HeadTiles {
 public:
  DIECAST_DEVICE HeadTiles(const View& view, int first)
      : upper_(view, min(first + get_tile_row(0), get_stored_rows(view).count - 1)),
        lower_(view, min(first + get_tile_row(1), get_stored_rows(view).count - 1)) {}

  template <Order kOrder>
  DIECAST_DEVICE Tile<T> tile(int d) const {
    const int column = get_first_column<kOrder>(d);
    return convert<T>(
        Tile<float>{{upper_.template load<kOrder>(column), lower_.template load<kOrder>(column)}});
  }

 private:
  HeadRow<View> upper_, lower_;
};

// load_tile() for a head that may be Normed or Rotary.
template <class T, class View>
DIECAST_DEVICE Tile<T> load_head_tile(const View& head, int first, int d) {
  if constexpr (kIsAdapted<View>) {
    return HeadTiles<T, View>(head, first).template tile<kContiguous>(d);
  } else {
    return load_tile<T>(head, first, d);
  }
}

// load_warp_tile() in kMma order, for a head that may be Normed or Rotary.
template <class T, class View>
DIECAST_DEVICE WarpTile<View::kWidth, T> load_head_warp_tile(const View& head, int first) {
  if constexpr (kIsAdapted<View>) {
    const HeadTiles<T, View> tiles(head, first);
    return make_warp_tile<View::kWidth, T>([&](int d) { return tiles.template tile<kMma>(d); });
  } else {
    return load_warp_tile<T, kMma>(head, first);
  }
}

// Applies the scale, bias and mask to QKᵀ for a sequence of length `tokens`.
template <Mask kMask = Mask::kNone, class ScoreBias = NoBias>
struct Scoring {
  static constexpr bool kIsBiased = !std::is_same_v<ScoreBias, NoBias>;
  static constexpr bool kIsCausal = kMask == Mask::kCausal;
  float scale;
  ScoreBias bias = {};
  int tokens = 0;

  // The scale that the softmax must still apply after apply().
  constexpr float softmax_scale() const { return kIsBiased ? 1 : scale; }

  template <int Tiles>
  DIECAST_DEVICE void apply(Tile<float> (&scores)[Tiles], int head, int first_query, int first_key) const {
    if constexpr (kIsBiased || kIsCausal) {
      DIECAST_UNROLL
      for (int j = 0; j < Tiles; ++j) {
        for_each_element(scores[j], [&](int half, int i, float& x) {
          x = compute_score(x, head, first_query + get_tile_row(half),
                            first_key + j * kTile + get_rhs_row(i));
        });
      }
    }
  }

 private:
  DIECAST_DEVICE float compute_score(float dot, [[maybe_unused]] int head, int query, int key) const {
    if (kIsCausal && key > query) return -INFINITY;
    if constexpr (kIsBiased) {
      const int entry = ScoreBias::entry(min(query, tokens - 1), min(key, tokens - 1));
      return dot * scale + read(bias.get_head(head) + entry);
    } else {
      return dot;
    }
  }
};

}  // namespace DIECAST_NAMESPACE::cuda
