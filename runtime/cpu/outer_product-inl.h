// For each pair (i, j) of rows, Σ left[s][i] ⊗ right[s][j] over the sequences s, normalized and projected.
// Each small square of pairs is projected at once, so the full outer product is never stored.
namespace DIECAST_NAMESPACE::HWY_NAMESPACE {

// A block of sequences for each row along one side of a square, packed as a GEMM operand. In int16, a K group
// holds two sequences, and each feature's scale follows the K groups.
template <int Width, bool kIsInt16>
class OuterOperand {
 public:
  static constexpr int kPitch = round_up(Width, kNr), kSequenceBlock = OuterProductBuffers::kSequenceBlock;
  static constexpr int kSequencesPerBlock = kIsInt16 ? 2 * kSequenceBlock : kSequenceBlock;

  explicit OuterOperand(KGroup* memory) : memory_(memory) {}

  KGroup* k_groups(int row) const { return memory_ + row * (kSequenceBlock + 1) * kPitch; }
  KGroup* scales(int row) const { return k_groups(row) + kSequenceBlock * kPitch; }

  DIECAST_KERNEL void fill(auto in, Range sequences, Range rows) const {
    for (int r = 0; r < rows.count; ++r) {
      const Rows<Width, const float> column{in[sequences.first][rows.first + r], sequences.count, in.stride};
      if constexpr (kIsInt16) {
        round_to_k_groups(column, r);
      } else {
        for (int sequence = 0; sequence < sequences.count; ++sequence)
          for_vectors<Width>([&](int i, auto n) {
            store_k_groups(load(column[sequence] + i, n), k_groups(r) + sequence * kPitch + i);
          });
      }
    }
  }

 private:
  HWY_INLINE void round_to_k_groups(Rows<Width, const float> column, int row) const {
    for_vectors<Width>([&](int i, auto n) {
      const auto get = [&](int sequence) { return load(column[sequence] + i, n); };
      store_k_groups(round_columns(kInt16Limits, column.count, get, k_groups(row) + i, kPitch),
                     scales(row) + i);
    });
  }

  KGroup* memory_;
};

// The outer products of a square of pairs.
template <int Left, int Right, int Outputs, bool kIsInt16>
class OuterSquare {
 public:
  static constexpr OuterProductBuffers kBuffers{Left, Right, Outputs};

  explicit OuterSquare(const Task& task)
      : left_(task.temporary<KGroup>()),
        right_(task.temporary<KGroup>() + kBuffers.left),
        accumulators_(task.temporary<float>() + kBuffers.left + kBuffers.right) {}

  Rows<Left * Right> outer_products() const {
    return {accumulators_ + kBuffers.accumulators, pairs_, Left * Right};
  }
  Rows<Outputs> results(int which = 0) const {
    return {accumulators_ + kBuffers.accumulators + kBuffers.outer_products + which * kBuffers.results,
            pairs_, Outputs};
  }

  // Pair (i, j) of the square has the index i · columns.count + j.
  void sum(auto left, auto right, Range rows, Range columns, Reduction reduction) {
    pairs_ = rows.count * columns.count;
    for (const Range sequences : Chunks({0, left.count}, left_.kSequencesPerBlock)) {
      left_.fill(left, sequences, rows);
      right_.fill(right, sequences, columns);
      const int k_groups = kIsInt16 ? ceil_div(sequences.count, 2) : sequences.count;
      const int next_sequences = std::min(sequences.count, left.count - sequences.end());
      for (int pair = 0; pair < pairs_; ++pair) {
        // Sequences have a large stride, so each pair prefetches a few of the next block.
        const Range fetched = split_range(next_sequences, pairs_, pair) + sequences.end();
        for (int sequence = fetched.first; sequence < fetched.end(); ++sequence) {
          prefetch(left[sequence](rows));
          prefetch(right[sequence](columns));
        }
        multiply(pair / columns.count, pair % columns.count, k_groups, get_accumulators(pair),
                 sequences.first > 0);
      }
    }
    write_outer_products(reduction == Reduction::kMean ? 1 / static_cast<float>(left.count) : 1);
  }

  // For each outer product x, the lower triangles of x + xᵀ, with its diagonal, and of x − xᵀ.
  Rows<count_distinct_pairs(Left + 1)> symmetric_parts() const {
    return {accumulators_, pairs_, count_distinct_pairs(Left + 1)};
  }
  Rows<count_distinct_pairs(Left)> antisymmetric_parts() const {
    return {symmetric_parts()[pairs_] + kNr, pairs_, count_distinct_pairs(Left)};
  }

  // Stores full vectors. The excess past a row's end is overwritten later, because the diagonal block comes
  // first.
  DIECAST_KERNEL void split_outer_products() const {
    for (int pair = 0; pair < pairs_; ++pair) {
      const Rows<Left> x{outer_products()[pair], Left, Left};
      float *const even = symmetric_parts()[pair], *const odd = antisymmetric_parts()[pair];
      for_vectors<Left>([&](int a, auto n) {
        for (int b = a; b >= 0; b -= kLanes) {
          transpose([&](int i) { return b + i < Left ? load(x[b + i] + a, n) : zeros(); },
                    [&](int i, Vec transposed) {
                      if (i >= n) return;
                      const Vec local = load(x[a + i] + b);
                      store(hn::Add(local, transposed), even + count_distinct_pairs(a + i + 1) + b);
                      store(hn::Sub(local, transposed), odd + count_distinct_pairs(a + i) + b);
                    });
        }
      });
    }
  }

 private:
  using Math = std::conditional_t<kIsInt16, Int16, F32>;
  static constexpr int kSumPitch = round_up(Right, kNr);

  Rows<Right> get_accumulators(int pair) const {
    return {accumulators_ + std::ptrdiff_t{pair} * Left * kSumPitch, Left, kSumPitch};
  }

  DIECAST_KERNEL void write_outer_products(float scale) const {
    for (int pair = 0; pair < pairs_; ++pair) {
      for (int a = 0; a < Left; ++a) {
        for_vectors<Right>([&](int b, auto n) {
          store(hn::Mul(load(get_accumulators(pair)[a] + b), splat(scale)),
                outer_products()[pair] + a * Right + b, n);
        });
      }
    }
  }

  DIECAST_KERNEL void multiply(int i, int j, int k_groups, Rows<Right> accumulators, bool adds) const {
    for_even_tiles<ceil_div(Right, kLanes), 2>([&](int first_vector, auto vectors) {
      const int b = first_vector * kLanes;
      for_even_tiles<Left, kRegisters == 32 ? 8 : 6>([&](int a, auto count) {
        const KGroup *const left = left_.k_groups(i) + a, *const right = right_.k_groups(j) + b;
        Tile<count, vectors, Math> tile;
        tile.run_k_loop(
            k_groups, [&](int r, int k) { return broadcast_k_group(left + k * left_.kPitch + r); },
            [&](int k, int v) { return load_k_groups(right + k * right_.kPitch + v * kLanes); });
        tile.each([&](int r, int v, Vec sum) {
          if constexpr (kIsInt16) {
            const Vec scale = hn::Mul(broadcast_k_group(left_.scales(i) + a + r),
                                      load_k_groups(right_.scales(j) + b + v * kLanes));
            sum = hn::Mul(hn::ConvertTo(Floats(), as_ints(sum)), scale);
          }
          float* const total = accumulators[a + r] + b + v * kLanes;
          store(adds ? hn::Add(load(total), sum) : sum, total);
        });
      });
    });
  }

  OuterOperand<Left, kIsInt16> left_;
  OuterOperand<Right, kIsInt16> right_;
  float* accumulators_;
  int pairs_ = 0;
};

// Calls body(rows, columns) for the task's partition of the squares. They are ordered by wrapped diagonals,
// so the first half contains each square or its transpose exactly once.
inline void for_squares(const Task& task, int length, bool only_half, auto body) {
  constexpr int kSide = OuterProductBuffers::kSide;
  const int side = ceil_div(length, kSide);
  const auto part = [&](long long index) {
    const int first = static_cast<int>(index % side) * kSide;
    return Range{first, std::min(kSide, length - first)};
  };
  const long long squares = only_half ? side * (side + 1LL) / 2 : 1LL * side * side;
  const auto edge = [&](int partition) { return squares * partition / task.partition_count; };
  for (long long index = edge(task.partition_index); index < edge(task.partition_index + 1); ++index)
    body(part(index), part(index / side + index));
}

// `norm` is empty, or a LayerNorm's scale, bias and epsilon. Uses get_outer_product_temporary() bytes.
// Partitioned by squares. At reduced precisions, the reduction over sequences is in int16.
template <Reduction kReduction, class Left, class Right, int Inputs, int Outputs, Operand Type>
void outer_product(const Task& task, auto out, Left left, Right right,
                   const Matrix<Inputs, Outputs, Type>& matrix, auto bias, auto... norm) {
  OuterSquare<Left::kWidth, Right::kWidth, Outputs, Type != Operand::kF32> square(task);
  const Task gemm_task = task.after(square.kBuffers.bytes());
  const Sequences<Outputs> feature_map = as_sequences(out);
  for_squares(task, feature_map.count, /*only_half=*/false, [&](Range rows, Range columns) {
    square.sum(as_sequences(left), as_sequences(right), rows, columns, kReduction);
    if constexpr (sizeof...(norm) == 0) {
      linear(gemm_task, square.results(), square.outer_products(), matrix, bias);
    } else {
      linear(gemm_task, square.results(), layer_norm(square.outer_products(), norm...), matrix, bias);
    }
    for (int i = 0; i < rows.count; ++i)
      copy(gemm_task, feature_map[rows.first + i](columns),
           square.results()({i * columns.count, columns.count}));
  });
}

// The same for a tensor with itself, and a norm that commutes with transposition. Pair (j, i) is then the
// transpose of (i, j), so the two share their reduction and their projection.
template <Reduction kReduction, int Width, int Outputs, Operand Type>
void outer_product(const Task& task, auto out, auto left, auto right,
                   const SymmetricMatrix<Width, Outputs, Type>& matrix, auto bias, auto... norm) {
  OuterSquare<Width, Width, Outputs, Type != Operand::kF32> square(task);
  const Task gemm_task = task.after(square.kBuffers.bytes());
  const Sequences<Outputs> feature_map = as_sequences(out);
  for_squares(task, feature_map.count, /*only_half=*/true, [&](Range rows, Range columns) {
    square.sum(as_sequences(left), as_sequences(right), rows, columns, kReduction);
    if constexpr (sizeof...(norm) > 0)
      normalize(gemm_task, square.outer_products(), layer_norm(square.outer_products(), norm...));
    square.split_outer_products();
    linear(gemm_task, square.results(0), square.symmetric_parts(), matrix.even, bias);
    linear(gemm_task, square.results(1), square.antisymmetric_parts(), matrix.odd);
    for (int pair = 0; pair < rows.count * columns.count; ++pair) {
      const int i = rows.first + pair / columns.count, j = columns.first + pair % columns.count;
      for_vectors<Outputs>([&](int c, auto n) {
        const Vec even = load(square.results(0)[pair] + c, n), odd = load(square.results(1)[pair] + c, n);
        store(hn::Sub(even, odd), feature_map[j][i] + c, n);
        store(hn::Add(even, odd), feature_map[i][j] + c, n);
      });
    }
  });
}

}  // namespace DIECAST_NAMESPACE::HWY_NAMESPACE
