// The register tile of every GEMM: R rows by V vectors of accumulators.
namespace DIECAST_NAMESPACE::HWY_NAMESPACE {

// The operands are functions, so any layout works: a(row, k) broadcasts one K group, and b(k, vector) loads a
// vector of K groups.
template <int R, int V, class Math = F32>
struct Tile {
  Vec accumulators[R][V];

  HWY_INLINE explicit Tile(Vec start = zeros()) {
    each([&](int, int, Vec& accumulator) { accumulator = start; });
  }

  // Calls visit(row, vector, accumulator).
  HWY_INLINE void each(auto visit) {
    DIECAST_UNROLL
    for (int r = 0; r < R; ++r) {
      DIECAST_UNROLL
      for (int v = 0; v < V; ++v) visit(r, v, accumulators[r][v]);
    }
  }

  HWY_INLINE void multiply_add(int k, auto a, auto b) {
    Vec columns[V];
    DIECAST_UNROLL
    for (int v = 0; v < V; ++v) columns[v] = pin_register(b(k, v));
    DIECAST_UNROLL
    for (int r = 0; r < R; ++r) {
      const auto row = a(r, k);
      DIECAST_UNROLL
      for (int v = 0; v < V; ++v) accumulators[r][v] = Math::dot(row, columns[v], accumulators[r][v]);
      DIECAST_KEEP_ORDER;
    }
  }

  // K groups k and k + 1 by Winograd's inner product: one multiplication for two.
  HWY_INLINE void multiply_add_pair(int k, auto a, auto b) {
    Vec first[V], second[V];
    DIECAST_UNROLL
    for (int v = 0; v < V; ++v) {
      first[v] = pin_register(b(k, v));
      second[v] = pin_register(b(k + 1, v));
    }
    DIECAST_UNROLL
    for (int r = 0; r < R; ++r) {
      const Vec a0 = a(r, k), a1 = a(r, k + 1);
      DIECAST_UNROLL
      for (int v = 0; v < V; ++v)
        accumulators[r][v] = Math::dot(add_operands(Math(), a0, second[v]),
                                       add_operands(Math(), a1, first[v]), accumulators[r][v]);
    }
  }

  HWY_INLINE void run_k_loop(int depth, auto a, auto b) {
    // With 16 registers, an unrolled int16 loop has none left for the results of vpmaddwd.
    if constexpr (kRegisters == 16 && std::is_same_v<Math, Int16>) {
#pragma GCC unroll 1
      for (int k = 0; k < depth; ++k) multiply_add(k, a, b);
    } else {
#pragma GCC unroll 2
      for (int k = 0; k < depth; ++k) multiply_add(k, a, b);
    }
  }

 private:
  // Stops the compiler from loading the same vector again for every row.
  static HWY_INLINE Vec pin_register(Vec vector) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    if constexpr (R > 1) asm("" : "+v"(vector.raw));
#endif
    return vector;
  }
};

// The maximum rows that fit in registers beside `vectors` of b, limited to keep few loads in flight.
constexpr int get_max_tile_rows(int vectors) { return std::min((kRegisters - vectors - 2) / vectors, 16); }

}  // namespace DIECAST_NAMESPACE::HWY_NAMESPACE
