// The GEMM driver: out = activation(in · matrix + epilogue_terms...), for any operand type.
namespace DIECAST_NAMESPACE::HWY_NAMESPACE {

// An accumulator minus its row and column corrections, as a float.
template <Operand Type>
HWY_INLINE Vec apply_correction(Vec accumulator, Vec row_correction, Vec column_correction) {
  if constexpr (Type == Operand::kF32)
    return hn::Sub(accumulator, hn::Add(row_correction, column_correction));
  if constexpr (Type == Operand::kBf16) return accumulator;
  const UintVec excess = hn::Add(as_uints(row_correction), as_uints(column_correction));
  return int_to_float(as_floats(hn::Sub(as_uints(accumulator), excess)));
}

// Multiplies all rows by `Columns` columns from `column` on. Before each tile, prefetch_epilogue(row, column,
// columns) is called for its rows. After it, epilogue(row, column, lanes, result, scale) gets each vector,
// whose value is result · scale. The first `Skipped` vectors of the tile precede `column`, and are discarded.
template <int Columns, int Skipped, class Math, Operand Type, int Depth, class Block>
void multiply_columns(const PackedLhs<Type, Depth> a, const Block& block, int column, auto prefetch_epilogue,
                      auto epilogue) {
  using MicroPanel = std::remove_extent_t<decltype(Block::micro_panels)>;
  constexpr int kVectors = ceil_div(Columns, kLanes);
  constexpr std::size_t kBytes = sizeof(MicroPanel) * kTileColumns / kNr;
  const int tile_column = column - Skipped * kLanes;
  const KGroup* const weights = &block.micro_panels[tile_column / kNr].k_groups[0][tile_column % kNr];
  Panel<Math, Skipped + kVectors, PackedLhs<Type, Depth>> panel(weights, kBytes, a.rows());

  const int paired_rows = block.is_direct[column / kPanel] ? 0 : a.paired_rows();
  for (Range slots; slots.end() < a.rows();) {
    const bool paired = slots.end() < paired_rows;
    const int left = (paired ? paired_rows : a.rows()) - slots.end();
    slots = {slots.end(), std::min(get_mr<Math>(paired), left)};
    for (int slot = slots.first; slot < slots.end(); ++slot)
      prefetch_epilogue(a.row_in(slot), column, Constant<Columns>());
    RowAccumulators accumulators[panel.kMaxRows];
    panel.multiply(a.k_groups(slots.first), slots.count, paired, accumulators);

    const bool correct = paired || (Type == Operand::kInt8 && Int8::kZero == kInt8Zero);
    Vec scales[kVectors], corrections[kVectors];
    DIECAST_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const MicroPanel& micro_panel = block.micro_panels[(column + v * kLanes) / kNr];
      const int lane = (column + v * kLanes) % kNr;
      scales[v] = load(&micro_panel.scale[lane]);
      corrections[v] = correct ? load_k_groups(&micro_panel.correction[lane]) : zeros();
    }
    for (int r = 0; r < slots.count; ++r) {
      const int row = a.row_in(slots.first + r);
      const Vec row_scale = Type == Operand::kBf16 ? splat(1) : a.scale(row);
      const Vec row_correction = a.kUsesWinograd && paired ? a.correction(row) : zeros();
      for_vectors<Columns>([&](int i, auto n) {
        const int v = i / kLanes;
        epilogue(row, column + i, n,
                 apply_correction<Type>(accumulators[r][Skipped + v], row_correction, corrections[v]),
                 hn::Mul(row_scale, scales[v]));
      });
    }
  }
}

// A matrix with one column would use one lane of a tile, so this kernel vectorizes along K.
template <Activation kActivation = Activation::kNone, class In, int Inputs>
  requires(Blocking(Inputs, Operand::kF32).blocks == 1)
DIECAST_KERNEL void linear(const Task& task, Rows<1> out, In in,
                           const Matrix<Inputs, 1, Operand::kF32>& matrix, auto... epilogue_terms) {
  const auto& micro_panel = matrix.blocks[0].micro_panels[0];
  alignas(64) float weights[Inputs];
  for (int k = 0; k < Inputs; ++k)
    weights[k] = std::bit_cast<float>(micro_panel.k_groups[get_packed_k_index(k, Inputs)][0]) *
                 std::copysign(micro_panel.scale[0], kSignBits[k]);
  for (const Range group : Chunks({0, out.count}, kLanes)) {
    const auto rows = stage_rows<Inputs>(in, group, 0, task.temporary<float>());
    PerRow dots(group.count);
    Lanes accumulators(zeros());
    for (int r = 0; r < group.count; ++r) {
      dots[r] = dot<Inputs>(rows[r], weights);
      accumulators.values[r] = (0.0f + ... + *epilogue_terms[group.first + r]);
    }
    accumulators = Lanes(activate<kActivation>(hn::Add(dots.reduce(Sum()), load(accumulators.values))));
    for (int r = 0; r < group.count; ++r) *out[group.first + r] = accumulators.values[r];
  }
}

// With `allow_winograd`, uses Winograd's inner product where it is accurate, and direct FMAs elsewhere.
template <Activation kActivation = Activation::kNone, class In, int Inputs, int Outputs, Operand Type>
DIECAST_KERNEL void run_linear(bool allow_winograd, const Task& task, Rows<Outputs> out, In in,
                               const Matrix<Inputs, Outputs, Type>& matrix, auto... epilogue_terms) {
  static_assert(In::kWidth == Inputs && ((decltype(epilogue_terms)::kWidth == Outputs) && ...));
  using Packed = Matrix<Inputs, Outputs, Type>;
  constexpr int kBlocks = Packed::kBlocking.blocks;
  constexpr int kDepth = Packed::kBlocking.depth;
  const bool pair = allow_winograd && PackedLhs<Type, kDepth>::kUsesWinograd && Outputs > kNr;
  const Range panels = task.get_partition(ceil_div(Outputs, kPanel));
  const int end = std::min(panels.end() * kPanel, Outputs);

  for (int block = 0; block < kBlocks; ++block) {
    const auto& weights = matrix.blocks[block];
    PackedLhs<Type, kDepth> a(task.temporary<std::byte>(), out.count, pair, weights.winograd_threshold);
    a.pack(in, Packed::kBlocking.first_input(block, Inputs));
    const auto prefetch_epilogue = [=](int row, int column, auto columns) {
      prefetch(Rows<columns>{out[row] + column, 1, 0});
      (prefetch(Rows<columns, const float>{epilogue_terms[row] + column, epilogue_terms.stride ? 1 : 0, 0}),
       ...);
    };
    const auto epilogue = [=](int row, int column, auto n, Vec result, Vec scale) {
      Vec accumulator = splat(-0.0f);  // adding it is exact, so the compiler drops it
      if (block == 0) {
        ((accumulator = hn::Add(accumulator, load(epilogue_terms[row] + column, n))), ...);
      } else {
        accumulator = load(out[row] + column, n);
      }
      accumulator = hn::MulAdd(result, scale, accumulator);
      store(block + 1 == kBlocks ? activate<kActivation>(accumulator) : accumulator, out[row] + column, n);
    };
    with_arithmetic<Type>([&]<class Math>(Math) {
      if constexpr (Math::kForm == Form::kSquares) a.interleave();
      int column = panels.first * kPanel;
      if constexpr (Outputs >= kTileColumns) {
        for (; column + kTileColumns <= end; column += kTileColumns)
          multiply_columns<kTileColumns, 0, Math>(a, weights, column, prefetch_epilogue, epilogue);
      }
      if constexpr (Outputs % kTileColumns != 0) {
        // A full-width tile reuses the code of the other panels, if it wastes at most 2% of the work.
        constexpr int kTail = Outputs % kTileColumns, kUnused = kTileVectors - ceil_div(kTail, kLanes);
        constexpr bool kOverlaps = kNr == kLanes && 50 * kUnused * kLanes <= Outputs;
        if (column < end)
          multiply_columns<kTail, kOverlaps ? kUnused : 0, Math>(a, weights, column, prefetch_epilogue,
                                                                 epilogue);
      }
    });
  }
}

// `in` is Rows or Normed. An epilogue term is a bias or a residual, and may alias `out`. Partitioned by
// column panels.
template <Activation kActivation = Activation::kNone, class In, int Inputs, int Outputs, Operand Type>
void linear(const Task& task, Rows<Outputs> out, In in, const Matrix<Inputs, Outputs, Type>& matrix,
            auto... epilogue_terms) {
  constexpr bool kWinogradIsFaster =
      kRegisters == 32 || Type != Operand::kF32 || Inputs >= kMinWinogradDepthAvx2;
  run_linear<kActivation>(kWinogradIsFaster && has_separate_adders(), task, out, in, matrix,
                          epilogue_terms...);
}

}  // namespace DIECAST_NAMESPACE::HWY_NAMESPACE
