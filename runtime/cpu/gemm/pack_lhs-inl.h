// Packs activations as the lhs of a GEMM: scaled, quantized to the operand type, and with the row's term of
// Winograd's correction. Each row has a dynamic scale, so no calibration is needed.
namespace DIECAST_NAMESPACE::HWY_NAMESPACE {

// A view of Width columns of up to kLanes rows. Rows that need a norm are normalized into `staging` first.
template <int Width, int FullWidth, class T>
HWY_INLINE Rows<Width, const float> stage_rows(Rows<FullWidth, T> in, Range rows, int first_column, float*) {
  return {in[rows.first] + first_column, rows.count, in.stride};
}
template <int Width, class In, Norm kKind>
HWY_INLINE Rows<Width, const float> stage_rows(Normed<In, kKind> in, Range rows, int first_column,
                                               float* staging) {
  normalize_group(Rows<Width>{staging, rows.count, round_up(Width, kNr)}, in, rows.first, first_column);
  return {staging, rows.count, round_up(Width, kNr)};
}

// Whether Winograd's inner product is compiled for this instruction set.
inline constexpr bool kMayHaveSeparateAdders = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;

template <Operand Type, int Depth>
class PackedLhs {
 public:
  static constexpr Operand kType = Type;
  static constexpr bool kUsesWinograd = kMayHaveSeparateAdders && uses_winograd(Type, Depth);
  static constexpr int kGroupCount = Blocking(Depth, Type).k_groups,
                       kStride = Blocking(Depth, Type).get_row_stride();

  // `memory` has get_linear_temporary() bytes. With `allow_winograd`, rows use Winograd's inner product; in
  // f32, only those that pass `winograd_threshold` do: see kSmallWeight.
  PackedLhs(std::byte* memory, int rows, bool allow_winograd, float winograd_threshold)
      : staging_(reinterpret_cast<float*>(memory)),
        scale_(staging_ + kNr * kPadded),
        correction_(scale_ + round_up(rows, kNr)),
        row_in_slot_(reinterpret_cast<int*>(correction_ + round_up(rows, kNr))),
        k_groups_(reinterpret_cast<KGroup*>(row_in_slot_ + round_up(rows, kNr))),
        rows_(rows),
        allow_winograd_(allow_winograd),
        winograd_threshold_(winograd_threshold),
        paired_count_(allow_winograd && !kSortsRows ? rows : 0) {}

  // Rows are stored in slots, the paired (Winograd) ones first, so that tiles of both kinds are full.
  int rows() const { return rows_; }
  int paired_rows() const { return paired_count_; }
  int row_in(int slot) const { return kSortsRows ? row_in_slot_[slot] : slot; }
  KGroup* k_groups(int slot) const { return k_groups_ + std::ptrdiff_t{slot} * kStride; }

  Vec scale(int row) const { return splat(scale_[row]); }
  Vec scales(int first_row) const { return load(scale_ + first_row); }  // of kLanes rows
  Vec correction(int row) const { return splat(correction_[row]); }

  // Not inlined, so that all GEMMs of one depth share it.
  DIECAST_KERNEL void pack(auto in, int first_column) {
    for (const Range group : Chunks({0, rows_}, kLanes)) {
      const Group rows = stage_rows<Depth>(in, group, first_column, staging_);
      // The hardware prefetcher covers long rows.
      if (Depth <= 128)
        prefetch(stage_rows<Depth>(get_stored_rows(in), {group.end(), std::min(kLanes, rows_ - group.end())},
                                   first_column, nullptr));
      convert(rows, group.first);
    }
  }

  // For Form::kSquares, interleaves each two rows: two K groups of the first, two of the second, and so on.
  // An odd row or K group is padded with zeros.
  void interleave() const {
    for (int slot = 0; slot < rows_; slot += 2) {
      KGroup both[2][round_up(kGroupCount, 2)] = {};
      for (int r = 0; r < std::min(2, rows_ - slot); ++r)
        std::copy_n(k_groups(slot + r), kGroupCount, both[r]);
      for (int k = 0; k < kGroupCount; k += 2) {
        std::memcpy(k_groups(slot) + 2 * k, &both[0][k], 2 * sizeof(KGroup));
        std::memcpy(k_groups(slot) + 2 * k + 2, &both[1][k], 2 * sizeof(KGroup));
      }
    }
  }

 private:
  using Group = Rows<Depth, const float>;
  static constexpr int kPadded = round_up(Depth, kNr);
  static constexpr bool kSortsRows = Type == Operand::kF32 && kUsesWinograd;

  int assign_slot(int row, bool paired) {
    if constexpr (!kSortsRows) return row;
    int slot = row;
    if (allow_winograd_ && paired) {
      slot = paired_count_;
      ++paired_count_;
    } else if (allow_winograd_) {
      ++direct_count_;
      slot = rows_ - direct_count_;
    }
    row_in_slot_[slot] = row;
    return slot;
  }

  // Stores rounder(r)(x, offset) for each vector x of each row r, and Σ a0·a1 over the row's pairs. In f32,
  // the nonzero lanes of `paired` mark the rows that use Winograd's inner product.
  template <class T, int Width>
  void write(Rows<Width, const float> in, int first_row, auto rounder, Vec paired = zeros()) {
    if constexpr (kUsesWinograd) {
      if (allow_winograd_)
        return write_rows<T, count_paired_k_groups(kGroupCount) * get_k_group_size(Type)>(in, first_row,
                                                                                          rounder, paired);
    }
    write_rows<T, 0>(in, first_row, rounder, paired);
  }

  // The first kPaired operands form pairs.
  template <class T, int kPaired, int Width>
  void write_rows(Rows<Width, const float> in, int first_row, auto rounder, Vec paired) {
    constexpr int kFull = kPaired / kLanes * kLanes;
    const Lanes is_paired(paired);
    PerRow sums(in.count);
    for (int r = 0; r < in.count; ++r) {
      KGroup* const row = k_groups(assign_slot(first_row + r, is_paired.values[r] != 0));
      const auto round = rounder(r);
      // By value, or the loops would load the captures again after each store.
      const auto put = [from = in[r], row, round](int i, auto n) {
        const auto rounded = round(load(from + i, n), i);
        store_operands<T>(rounded, row, i);
        return as_floats(rounded);
      };
      Vec sum = zeros();
      for_vectors<kFull>([&](int i, auto n) { sum = add_pairs(put(i, n), sum); });
      for_vectors<Width - kFull>([&](int i, auto n) {
        const Vec rounded = put(kFull + i, n);
        if (i < kPaired - kFull)
          sum = add_pairs(first_lanes(rounded, Constant<kPaired - kFull>(), zeros()), sum);
      });
      sums[r] = sum;
    }
    if constexpr (kPaired > 0) {
      const auto add_k_groups = [](Vec a, Vec b) { return as_floats(hn::Add(as_uints(a), as_uints(b))); };
      store(Type == Operand::kF32 ? hn::Mul(sums.reduce(Sum()), splat(0.5f)) : sums.reduce(add_k_groups),
            correction_ + first_row);
    }
  }

  // Each lane has one operand. In f32, this counts each pair twice.
  static HWY_INLINE Vec add_pairs(Vec x, Vec sum) {
    if constexpr (Type == Operand::kF32) return hn::MulAdd(x, hn::Shuffle2301(x), sum);
    alignas(16) static constexpr KGroup kFirstOfPair[4] = {0xffff, 0xffff, 0, 0};
    return Int16::dot(hn::And(x, as_floats(hn::LoadDup128(Uints(), kFirstOfPair))), hn::Shuffle1032(x), sum);
  }

  // The norm of each row that passes the Winograd threshold (see kSmallWeight), and zero for the others.
  HWY_INLINE Vec norms_of_paired(Group in) const {
    PerRow sizes(in.count), squares(in.count), excesses(in.count);
    for (int r = 0; r < in.count; ++r) {
      Vec size = zeros(), square = zeros(), excess = zeros();
      for_vectors<Depth>([&](int i, auto n) {
        const Vec x = load(in[r] + i, n);
        const Vec squared = hn::Mul(x, x);
        size = hn::Add(size, hn::Abs(x));
        square = hn::Add(square, squared);
        excess = hn::MulAdd(squared, hn::Shuffle2301(squared), excess);  // counts each pair twice
      });
      sizes[r] = size;
      squares[r] = square;
      excesses[r] = excess;
    }
    const Vec square = squares.reduce(Sum());
    const Vec norm = hn::Sqrt(square);
    const Vec l1_l2_ratio = hn::Div(sizes.reduce(Sum()), hn::Mul(norm, splat(std::sqrt(float{Depth}))));
    const Vec excess = hn::Div(hn::Sqrt(hn::Mul(excesses.reduce(Sum()), splat(Depth / 2.0f))), square);
    const auto passes =
        hn::Gt(hn::NegMulAdd(excess, splat(kExcessWeight), l1_l2_ratio), splat(winograd_threshold_));
    // Fourth powers that overflow fail the test, but those that underflow would pass it.
    return hn::IfThenElseZero(hn::And(passes, hn::Gt(square, splat(1e-14f))), norm);
  }

  DIECAST_KERNEL void convert(Group in, int first_row)
    requires(Type == Operand::kF32)
  {
    const Vec norm = kSortsRows && allow_winograd_ ? norms_of_paired(in) : zeros();
    // A power of two scales exactly. It gives a paired row about the norm of a packed column.
    const Vec power = hn::And(norm, as_floats(hn::Set(Uints(), 0x7f800000)));
    const Vec scale = hn::IfThenElse(hn::Gt(norm, zeros()), power, splat(1));
    store(scale, scale_ + first_row);
    const Lanes inverse_scales(hn::Div(splat(1), scale));
    const auto rounder = [&](int r) {
      return [inverse_scale = inverse_scales[r]](Vec x, int i) {
        return hn::Mul(x, hn::Xor(inverse_scale, load(&kSignBits[i])));
      };
    };
    write<float>(in, first_row, rounder, norm);
  }

  DIECAST_KERNEL void convert(Group in, int first_row)
    requires(Type == Operand::kBf16)
  {
    write<std::uint16_t>(in, first_row, [](int) {
      return [](Vec x, int) {
        const Vec nearest = as_floats(hn::Add(as_uints(x), hn::Set(Uints(), 0x8000)));
        // Rounding up must not make the largest floats infinite, nor wrap a NaN.
        return hn::ShiftRight<16>(as_uints(hn::IfThenElse(hn::Lt(hn::Abs(x), splat(3.38e38f)), nearest, x)));
      };
    });
  }

  DIECAST_KERNEL void convert(Group in, int first_row)
    requires(Type == Operand::kInt16)
  {
    PerRow maxima(in.count), squares(in.count);
    for (int r = 0; r < in.count; ++r) {
      Vec max_value = zeros(), square = zeros();
      for_vectors<Depth>([&](int i, auto n) {
        const Vec x = load(in[r] + i, n);
        max_value = MaxBits()(max_value, hn::Abs(x));
        square = hn::MulAdd(x, x, square);
      });
      maxima[r] = max_value;
      squares[r] = square;
    }
    const Vec max_value = clamp_min(kTiny, maxima.reduce(MaxBits()));
    const Vec scale = get_quantization_step(kInt16Limits, max_value, squares.reduce(Sum()), Depth);
    store(scale, scale_ + first_row);
    const Lanes inverse_scales(hn::Div(splat(1), scale));
    write<std::uint16_t>(in, first_row, [&](int r) {
      return [inverse_scale = inverse_scales[r]](Vec x, int) { return round_scaled(x, inverse_scale); };
    });
  }

  DIECAST_KERNEL void convert(Group in, int first_row)
    requires(Type == Operand::kInt8)
  {
    PerRow maxima(in.count);
    for (int r = 0; r < in.count; ++r) {
      Vec max_value = zeros();
      rotate<Depth>(in[r], [&, rotated = staging_ + r * kPadded](int i, Vec x) {
        // With so much arithmetic between the loads, the CPU does not fetch the next row early enough.
        if constexpr (Depth > 128) __builtin_prefetch(in[r + 1] + i);
        store(x, rotated + i);
        max_value = MaxBits()(max_value, hn::Abs(x));
      });
      maxima[r] = max_value;
    }
    const Vec scale = clamp_min(kTiny, hn::Mul(maxima.reduce(MaxBits()), splat(1 / Int8::kMaxValue)));
    store(scale, scale_ + first_row);
    const Lanes inverse_scales(hn::Div(splat(1), scale));
    const Rows<kPadded, const float> rotated{staging_, in.count, kPadded};
    const auto to_operand = [](Vec x, Vec inverse_scale) {
      return hn::MulAdd(x, inverse_scale, splat(kRounder + Int8::kZero));
    };
    if constexpr (Int8::kForm == Form::kHalves) {
      constexpr int kApart = 4 * count_int8_segments(kGroupCount);
      alignas(64) float segment_inverse_scales[kLanes][kApart];
      for (int r = 0; r < in.count; ++r)
        scale_segments<kPadded>(rotated[r], inverse_scales[r], k_groups(first_row + r) + kGroupCount,
                                segment_inverse_scales[r]);
      write<std::uint8_t>(rotated, first_row, [&](int r) {
        return [=, local = segment_inverse_scales[r]](Vec x, int i) {
          return to_operand(x, load(local + (i & (kApart - 1))));
        };
      });
    } else {
      write<std::uint8_t>(rotated, first_row, [&](int r) {
        return [=, inverse_scale = inverse_scales[r]](Vec x, int) { return to_operand(x, inverse_scale); };
      });
    }
  }

  float *staging_, *scale_, *correction_;
  int* row_in_slot_;
  KGroup* k_groups_;
  int rows_;
  bool allow_winograd_;
  float winograd_threshold_;
  int paired_count_, direct_count_ = 0;  // the slots in use, from the front and from the back
};

}  // namespace DIECAST_NAMESPACE::HWY_NAMESPACE
