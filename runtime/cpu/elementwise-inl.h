// Elementwise kernels that were not fused into a GEMM epilogue. `out` may alias an input.
namespace DIECAST_NAMESPACE::HWY_NAMESPACE {

// out = activation(first + others...)
template <Activation kActivation = Activation::kNone, int Width>
void add(const Task&, Rows<Width> out, auto first, auto... others) {
  for (int r = 0; r < out.count; ++r) {
    for_vectors<Width>([&](int i, auto n) {
      Vec sum = load(first[r] + i, n);
      ((sum = hn::Add(sum, load(others[r] + i, n))), ...);
      store(activate<kActivation>(sum), out[r] + i, n);
    });
  }
}

template <int Width>
void copy(const Task& task, Rows<Width> out, auto from) {
  add(task, out, from);
}

// Copies `from` if `index` is zero, and writes zeros otherwise.
template <int Width>
void first_only(const Task& task, Rows<Width> out, auto from, int index) {
  if (index == 0) return copy(task, out, from);
  for (int r = 0; r < out.count; ++r) std::fill_n(out[r], Width, 0.0f);
}

template <int Width>
void multiply(const Task&, Rows<Width> out, auto a, auto b) {
  for (int r = 0; r < out.count; ++r) {
    for_vectors<Width>(
        [&](int i, auto n) { store(hn::Mul(load(a[r] + i, n), load(b[r] + i, n)), out[r] + i, n); });
  }
}

template <int Width>
void softmax(const Task&, Rows<Width> out, auto in) {
  for (int r = 0; r < out.count; ++r) {
    Vec max_value = splat(kLowest), sum = zeros();
    for_vectors<Width>([&](int i, auto n) {
      max_value = hn::Max(max_value, first_lanes(load(in[r] + i, n), n, max_value));
    });
    max_value = hn::MaxOfLanes(Floats(), max_value);
    for_vectors<Width>([&](int i, auto n) {
      const Vec weight = first_lanes(exp_of_negative(hn::Sub(load(in[r] + i, n), max_value)), n, zeros());
      store(weight, out[r] + i, n);
      sum = hn::Add(sum, weight);
    });
    const Vec scale = hn::Div(splat(1), hn::SumOfLanes(Floats(), sum));
    for_vectors<Width>([&](int i, auto n) { store(hn::Mul(load(out[r] + i, n), scale), out[r] + i, n); });
  }
}

}  // namespace DIECAST_NAMESPACE::HWY_NAMESPACE
