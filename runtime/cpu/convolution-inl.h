// A 3×3 convolution by Winograd's F(2×2, 3×3): 16 multiplications for a 2×2 square of tokens, where direct
// convolution takes 36. With d the 4×4 tokens around the square, it is Aᵀ·[(G·g·Gᵀ) ⊙ (Bᵀ·d·B)]·A, and each ⊙
// is a GEMM over the channels.
namespace DIECAST_NAMESPACE::HWY_NAMESPACE {

// The tokens of a square are Dilation apart, so the squares along an axis interleave.
template <int Dilation>
struct Squares {
  static constexpr int count(int length) {
    return length / (2 * Dilation) * Dilation + std::min(length % (2 * Dilation), Dilation);
  }
  static constexpr int start(int square) { return square / Dilation * 2 * Dilation + square % Dilation; }
};

template <int Dilation, class In, class Out>
class Convolution {
 public:
  static constexpr int kInputs = In::kWidth, kOutputs = Out::kWidth,
                       kPitch = get_convolution_pitch(kInputs, kOutputs);

  Convolution(float* memory, In in, Out out)
      : zeros_(memory),
        spare_(memory + kPitch),
        buffers_(spare_ + kPitch),
        in_(in),
        out_(out),
        across_(Squares<Dilation>::count(in.first.count)) {
    std::fill_n(memory, 2 * kPitch, 0.0f);
  }

  int square_count() const { return Squares<Dilation>::count(in_.count) * across_; }

  // Entry b of a row of Bᵀ·d·B is in buffer b + 1, and its GEMM result overwrites buffer b.
  template <int Width>
  Rows<Width> buffer(int index, Range squares) const {
    return {buffers_ + std::ptrdiff_t{index} * kSquares * kPitch, squares.count, kPitch};
  }

  // Row `a` of Bᵀ·d·B, where Bᵀ·d is (d0 − d2, d1 + d2, d2 − d1, d1 − d3).
  DIECAST_KERNEL void transform_input(int a, Range squares) const {
    constexpr int kFirst[4] = {0, 1, 2, 1}, kSecond[4] = {2, 2, 1, 3};
    const Vec sign = splat(a == 1 ? 1 : -1);
    for (int s = 0; s < squares.count; ++s) {
      const float *first[4], *second[4];
      for (int c = 0; c < 4; ++c) {
        first[c] = token(in_, squares.first + s, kFirst[a] - 1, c - 1, zeros_);
        second[c] = token(in_, squares.first + s, kSecond[a] - 1, c - 1, zeros_);
      }
      for_vectors<kInputs>([&](int i, auto n) {
        const auto column = [&](int c) {
          return hn::MulAdd(load(second[c] + i, n), sign, load(first[c] + i, n));
        };
        const auto put = [&](int b, Vec entry) { store(entry, buffer<kInputs>(b + 1, squares)[s] + i); };
        const Vec c1 = column(1), c2 = column(2);
        put(0, hn::Sub(column(0), c2));
        put(1, hn::Add(c1, c2));
        put(2, hn::Sub(c2, c1));
        put(3, hn::Sub(c1, column(3)));
      });
    }
  }

  // Accumulates row A of the GEMM results m into Aᵀ·m·A, where Aᵀ·m is (m0 + m1 + m2, m1 − m2 − m3).
  template <int A>
  DIECAST_KERNEL void transform_output(Range squares) const {
    for (int s = 0; s < squares.count; ++s) {
      float *upper[2], *lower[2];
      for (int c = 0; c < 2; ++c) {
        upper[c] = token(out_, squares.first + s, 0, c, spare_);
        lower[c] = token(out_, squares.first + s, 1, c, spare_);
      }
      for_vectors<kOutputs>([&](int i, auto n) {
        const auto load_gemm_result = [&](int b) { return load(buffer<kOutputs>(b, squares)[s] + i, n); };
        const Vec m1 = load_gemm_result(1), m2 = load_gemm_result(2);
        const Vec terms[2] = {hn::Add(load_gemm_result(0), hn::Add(m1, m2)),
                              hn::Sub(hn::Sub(m1, m2), load_gemm_result(3))};
        DIECAST_UNROLL
        for (int c = 0; c < 2; ++c) {
          if constexpr (A == 0) store(terms[c], upper[c] + i, n);
          if constexpr (A == 1 || A == 2) store(hn::Add(load(upper[c] + i, n), terms[c]), upper[c] + i, n);
          if constexpr (A == 1) store(terms[c], lower[c] + i, n);
          if constexpr (A >= 2) store(hn::Sub(load(lower[c] + i, n), terms[c]), lower[c] + i, n);
        }
      });
    }
  }

 private:
  // The token at (down, right) from the square's origin, or `outside` if that is beyond the feature map.
  HWY_INLINE auto* token(auto feature_map, int square, int down, int right, float* outside) const {
    const int sequence = Squares<Dilation>::start(square / across_) + down * Dilation;
    const int row = Squares<Dilation>::start(square % across_) + right * Dilation;
    return sequence >= 0 && sequence < feature_map.count && row >= 0 && row < feature_map.first.count
               ? feature_map[sequence][row]
               : outside;
  }

  float *zeros_, *spare_, *buffers_;
  In in_;
  Out out_;
  int across_;
};

// Uses get_convolution_temporary() bytes. Partitioned by squares.
template <int Dilation, int Inputs, int Outputs, Operand Type>
void convolution(const Task& task, auto out, auto in,
                 const ConvolutionFilter<Inputs, Outputs, Type>& filter) {
  using Steps = Convolution<Dilation, decltype(as_sequences(in)), decltype(as_sequences(out))>;
  const Steps steps(task.temporary<float>(), as_sequences(in), as_sequences(out));
  const Task gemm_task = task.after(get_convolution_buffers(Inputs, Outputs));
  for (const Range squares : Chunks(task.get_partition(steps.square_count()), kSquares)) {
    for (int a = 0; a < 4; ++a) {
      steps.transform_input(a, squares);
      for (int b = 0; b < 4; ++b)
        linear(gemm_task, steps.template buffer<Outputs>(b, squares),
               steps.template buffer<Inputs>(b + 1, squares), filter.entries[a][b]);
      with_constant<4>(a + 1,
                       [&](auto rows_done) { steps.template transform_output<rows_done - 1>(squares); });
    }
  }
}

}  // namespace DIECAST_NAMESPACE::HWY_NAMESPACE
