// Vec4: four adjacent elements of a row, which a thread loads, computes and stores together.
//
// A view must be aligned to four elements if its width is a multiple of four, and to two if its width is
// even. Only copy() accepts unaligned views.
#pragma once

#include <cstring>

#include "task.h"

namespace DIECAST_NAMESPACE::cuda {

template <class T>
struct Vec4 {
  std::uint32_t pairs[2];
};

template <>
struct Vec4<float> {
  float at[4];

  DIECAST_DEVICE Vec4& operator+=(const Vec4& other) {
    DIECAST_UNROLL
    for (int i = 0; i < 4; ++i) at[i] += other.at[i];
    return *this;
  }
  DIECAST_DEVICE float sum() const { return (at[0] + at[1]) + (at[2] + at[3]); }
};

// Returns {value(0), ..., value(3)}.
template <class Value>
DIECAST_DEVICE Vec4<float> make_vec4(Value value) {
  return {{value(0), value(1), value(2), value(3)}};
}

DIECAST_DEVICE float to_float(float value) { return value; }
DIECAST_DEVICE float to_float(BFloat value) {
  return __uint_as_float(static_cast<std::uint32_t>(value) << 16);
}

template <class T>
DIECAST_DEVICE T from_float(float value) {
  if constexpr (std::is_same_v<T, float>) {
    return value;
  } else {
    return static_cast<T>(static_cast<std::uint16_t>(pack<T>(value, 0)));
  }
}

template <class To, class From>
DIECAST_DEVICE Vec4<To> convert(Vec4<From> x) {
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (std::is_same_v<From, float>) {
    return {{pack<To>(x.at[0], x.at[1]), pack<To>(x.at[2], x.at[3])}};
  } else {
    return convert<To>(make_vec4([&](int i) {
      return to_float(static_cast<From>(static_cast<std::uint16_t>(x.pairs[i / 2] >> (i % 2 * 16))));
    }));
  }
}

// The operand of one vectorized load or store.
template <std::size_t Bytes>
struct alignas(Bytes) Vector {
  std::conditional_t<Bytes == 2, std::uint16_t, std::uint32_t> registers[(Bytes + 3) / 4];
};

template <std::size_t Bytes>
DIECAST_DEVICE void read_vector(void* registers, const void* memory) {
  const Vector<Bytes> vector = read(static_cast<const Vector<Bytes>*>(memory));
  memcpy(registers, &vector, Bytes);
}

template <std::size_t Bytes>
DIECAST_DEVICE void write_vector(void* memory, const void* registers) {
  Vector<Bytes> vector;
  memcpy(&vector, registers, Bytes);
  if constexpr (Bytes <= 4) {
    write(static_cast<Vector<Bytes>*>(memory), vector);
  } else {
    // nvcc splits a struct's store into one for each member, and does not always merge them again.
    std::conditional_t<Bytes == 8, std::uint64_t, __uint128_t> bits = 0;
    DIECAST_UNROLL
    for (std::size_t i = 0; i < Bytes / 4; ++i) bits |= decltype(bits){vector.registers[i]} << 32 * i;
    write(static_cast<decltype(bits)*>(memory), bits);
  }
}

// True if `column`, an index into the row padded to kTile, is less than Width.
template <int Width>
constexpr bool is_in_bounds(int column) {
  return Width % kTile == 0 || column < Width;
}

// Elements per memory access, when a Vec4's second pair starts Gap columns after its first.
template <int Width, int Gap>
inline constexpr int kAccessWidth = Width % 4 == 0 && Gap == 2 ? 4 : 2 - Width % 2;

// Columns from Width on read as zero.
template <int Width, class To = float, int Gap = 2, class T>
DIECAST_DEVICE Vec4<To> load_vec4(const T* row, int column) {
  Vec4<T> fragment{};
  DIECAST_UNROLL
  for (int i = 0; i < 4; i += kAccessWidth<Width, Gap>) {
    const int at = column + i % 2 + i / 2 * Gap;
    if (is_in_bounds<Width>(at))
      read_vector<kAccessWidth<Width, Gap> * sizeof(T)>(reinterpret_cast<T*>(&fragment) + i, row + at);
  }
  return convert<To>(fragment);
}

template <int Width, int Gap = 2, class T, class From>
DIECAST_DEVICE void store_vec4(Vec4<From> values, T* row, int column) {
  const Vec4<T> fragment = convert<T>(values);
  DIECAST_UNROLL
  for (int i = 0; i < 4; i += kAccessWidth<Width, Gap>) {
    const int at = column + i % 2 + i / 2 * Gap;
    if (is_in_bounds<Width>(at))
      write_vector<kAccessWidth<Width, Gap> * sizeof(T)>(row + at, reinterpret_cast<const T*>(&fragment) + i);
  }
}

// Block-strided loop that calls body(row, column) for every Step-th column of `rows` rows.
template <int Width, int Step, class Body>
DIECAST_DEVICE void for_each_column(int rows, Body body) {
  constexpr unsigned kSteps = ceil_div(Width, Step);
  for (unsigned i = threadIdx.x; i < rows * kSteps; i += kThreads) {
    body(static_cast<int>(i / kSteps), static_cast<int>(i % kSteps * Step));
  }
}

// Calls store(row, column, load(row, column)) for each Vec4. Loads are batched by hand, because nvcc cannot
// move a load above a store that may alias it.
template <int Width, class Load, class Store>
DIECAST_DEVICE void map_vec4(int rows, Load load, Store store) {
  constexpr unsigned kVectorsPerRow = ceil_div(Width, 4), kBatchSize = 4;
  const unsigned count = rows * kVectorsPerRow;
  for (unsigned first = threadIdx.x; first < count; first += kBatchSize * kThreads) {
    Vec4<float> fragments[kBatchSize];
    DIECAST_UNROLL
    for (unsigned j = 0; j < kBatchSize; ++j) {
      const unsigned i = first + j * kThreads < count ? first + j * kThreads : first;
      fragments[j] = load(static_cast<int>(i / kVectorsPerRow), static_cast<int>(i % kVectorsPerRow * 4));
    }
    DIECAST_UNROLL
    for (unsigned j = 0; j < kBatchSize; ++j) {
      const unsigned i = first + j * kThreads;
      if (i < count)
        store(static_cast<int>(i / kVectorsPerRow), static_cast<int>(i % kVectorsPerRow * 4), fragments[j]);
    }
  }
}

// Butterfly all-reduce over groups of Lanes adjacent lanes. With a Stride, only lanes that are a multiple of
// it apart are combined.
template <int Lanes, int Stride = 1>
DIECAST_DEVICE float all_reduce_sum(float x) {
  DIECAST_UNROLL
  for (int mask = Stride; mask < Lanes; mask *= 2) x += shuffle_xor(x, mask);
  return x;
}

template <int Lanes, int Stride = 1>
DIECAST_DEVICE float all_reduce_max(float x) {
  DIECAST_UNROLL
  for (int mask = Stride; mask < Lanes; mask *= 2) x = fmaxf(x, shuffle_xor(x, mask));
  return x;
}

// Calls body(row, column, is_owner) for each Vec4 of `rows` rows in eight lanes of a warp, which share its
// sum_vec4(). Exactly one of them is the owner.
template <int Width, class Body>
DIECAST_DEVICE void for_each_reduced_vec4(int rows, Body body) {
  constexpr int kVectorsPerRow = ceil_div(Width, 4);
  const int count = rows * kVectorsPerRow;
  for (int first = warp_index() * 4; first < count; first += kWarps * 4) {
    const int i = min(first + lane_index() % 4, count - 1);
    body(i / kVectorsPerRow, i % kVectorsPerRow * 4, lane_index() < 4 && first + lane_index() == i);
  }
}

// Returns term(0) + ... + term(count − 1), within for_each_reduced_vec4(). Blocked summation limits the
// rounding error.
template <class Term>
DIECAST_DEVICE Vec4<float> sum_vec4(int count, Term term) {
  constexpr int kSplits = kLanes / 4, kBlockSize = 64 * kSplits;
  Vec4<float> total{};
  for (int first = 0; first < count; first += kBlockSize) {
    Vec4<float> sum{};
    DIECAST_UNROLL_UP_TO(8)
    for (int i = first + lane_index() / 4; i < min(count, first + kBlockSize); i += kSplits) sum += term(i);
    total += sum;
  }
  return make_vec4([&](int i) { return all_reduce_sum<kLanes, 4>(total.at[i]); });
}

}  // namespace DIECAST_NAMESPACE::cuda
