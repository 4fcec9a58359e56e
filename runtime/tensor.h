// Views of tensors. A width is a compile-time constant; extents and strides are run-time values.
#ifndef DIECAST_TENSOR_H
#define DIECAST_TENSOR_H

#include <cstddef>
#include <type_traits>

#include "namespace.h"

namespace DIECAST_NAMESPACE {

struct Range {
  int first = 0;
  int count = 0;

  constexpr int end() const { return first + count; }
  constexpr Range local() const { return {0, count}; }  // the same rows in a tile-local buffer
  constexpr Range operator+(int offset) const { return {first + offset, count}; }
};

// Partition `index` of `total` items, split into `partition_count` nearly equal ranges.
constexpr Range split_range(int total, int partition_count, int index) {
  const auto edge = [&](long long i) { return static_cast<int>(total * i / partition_count); };
  return {edge(index), edge(index + 1) - edge(index)};
}

constexpr int ceil_div(int value, int divisor) { return value / divisor + (value % divisor != 0); }
constexpr int round_up(int value, int multiple) { return ceil_div(value, multiple) * multiple; }

// One token per row. A stride of zero repeats a single row.
template <int Width, class T = float>
struct Rows {
  static constexpr int kWidth = Width;
  T* data;
  int count;
  std::ptrdiff_t stride;

  constexpr T* operator[](int row) const { return data + row * stride; }
  constexpr Rows operator()(Range rows) const { return {(*this)[rows.first], rows.count, stride}; }

  template <int First, int Count>
  constexpr Rows<Count, T> columns() const {
    static_assert(First + Count <= Width);
    return {data + First, count, stride};
  }
};

// The same rows in each of several sequences, for ops that span sequences. A sequence is the tokens along one
// axis.
template <int Width, class T = float>
struct Sequences {
  static constexpr int kWidth = Width;
  Rows<Width, T> first;
  int count;
  std::ptrdiff_t stride;

  constexpr Rows<Width, T> operator[](int sequence) const {
    return {first.data + sequence * stride, first.count, first.stride};
  }

  template <int First, int Count>
  constexpr Sequences<Count, T> columns() const {
    return {first.template columns<First, Count>(), count, stride};
  }
};

// Memory has no axis of size 1, so a view across one is a Rows. This converts either to Sequences.
template <int Width, class T>
constexpr Sequences<Width, T> as_sequences(Sequences<Width, T> sequences) {
  return sequences;
}
template <int Width, class T>
constexpr Sequences<Width, T> as_sequences(Rows<Width, T> rows) {
  return {rows, 1, 0};
}

// As an index of a Tensor, selects these sequences, and makes the result a Sequences.
struct Across {
  Range sequences;
};

// The sizes of a tensor's token axes.
template <int Rank>
struct Extents {
  int sizes[Rank + 1];  // one extra, because an array cannot be empty
};

// A tensor of `Rank` token axes and then `Width` features, whose tokens are `Pitch` elements apart. Each
// index is an int, except for at most one Range, whose tokens become the rows, and at most one Across.
template <int Width, int Rank, class T = float, int Pitch = Width>
struct Tensor {
  T* data;
  Extents<Rank> extents;

  template <class... Index>
    requires(sizeof...(Index) == Rank)
  constexpr auto operator()(Index... indices) const {
    [[maybe_unused]] std::ptrdiff_t strides[Rank + 1] = {};
    std::ptrdiff_t stride = Pitch;
    for (int axis = Rank - 1; axis >= 0; --axis) {
      strides[axis] = stride;
      stride *= extents.sizes[axis];
    }
    Sequences<Width, T> view{{data, 1, 0}, 1, 0};
    [[maybe_unused]] int axis = 0;
    (select(view, strides[axis++], indices), ...);
    if constexpr ((std::is_same_v<Index, Across> || ...)) {
      return view;
    } else {
      return view.first;
    }
  }

  // A range of tokens, with all token axes flattened.
  constexpr Rows<Width, T> flat(Range tokens) const { return Rows<Width, T>{data, 0, Pitch}(tokens); }

  // The same tokens, with only `Count` of their features, from `First` on.
  template <int First, int Count>
  constexpr Tensor<Count, Rank, T, Pitch> columns() const {
    static_assert(First + Count <= Width);
    return {data + First, extents};
  }

 private:
  static constexpr void select(Sequences<Width, T>& view, std::ptrdiff_t stride, int index) {
    view.first.data += index * stride;
  }
  static constexpr void select(Sequences<Width, T>& view, std::ptrdiff_t stride, Range rows) {
    view.first = {view.first.data + rows.first * stride, rows.count, stride};
  }
  static constexpr void select(Sequences<Width, T>& view, std::ptrdiff_t stride, Across across) {
    view.first.data += across.sequences.first * stride;
    view.count = across.sequences.count;
    view.stride = stride;
  }
};

template <int Width, class T, class... Extent>
constexpr Tensor<Width, sizeof...(Extent), T> tensor(T* data, Extent... extents) {
  return {data, {{extents...}}};
}

// Planned memory, in which the compiler has given each buffer its offset.
struct Arena {
  std::byte* base;

  template <int Width, class T = float, class... Extent>
  constexpr auto tensor(std::size_t offset, Extent... extents) const {
    return ::DIECAST_NAMESPACE::tensor<Width>(reinterpret_cast<T*>(base + offset), extents...);
  }
};

// Steps through `rows` in nearly equal chunks of at most `limit`: for (Range chunk : Chunks(...)).
class Chunks {
 public:
  constexpr Chunks(Range rows, int limit) : rest_(rows), size_(get_even_size(rows.count, limit)) {}

  constexpr Chunks begin() const { return *this; }
  constexpr std::nullptr_t end() const { return nullptr; }
  constexpr bool operator==(std::nullptr_t) const { return rest_.count <= 0; }
  constexpr Range operator*() const { return {rest_.first, rest_.count < size_ ? rest_.count : size_}; }
  constexpr void operator++() { rest_ = {rest_.first + size_, rest_.count - size_}; }

 private:
  // A multiple of 16 rows where the limit allows, because kernels reduce that many rows at once.
  static constexpr int get_even_size(int count, int limit) {
    const int size = count <= limit ? count : round_up(ceil_div(count, ceil_div(count, limit)), 16);
    return size < limit ? size : limit;
  }

  Range rest_;
  int size_;
};

}  // namespace DIECAST_NAMESPACE

#endif
