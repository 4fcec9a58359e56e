#include "runtime/cuda/attention/performer.h"

#include "support.h"

namespace diecast::cuda {
namespace {

Values compute_features(Features kind, const Values& x, const Values& projection, bool keys) {
  if (kind == Features::kNoProjection)
    return keys ? transpose(softmax(transpose(matmul_transposed(x, projection))))
                : softmax(matmul_transposed(x, projection));
  const Values u = matmul_transposed(x, projection);
  double sequence_max = -1e300;
  for (const auto& row : u) sequence_max = std::max(sequence_max, std::ranges::max(row));
  return tabulate(u.size(), u[0].size(), [&](int r, int f) {
    if (kind == Features::kRelu) return std::max(u[r][f], 0.0) + 1e-3;
    if (kind == Features::kExp) return std::exp(u[r][f]) + 1e-3;
    const double half_square = matmul_transposed({x[r]}, {x[r]})[0][0] / 2 / std::sqrt(x[r].size());
    return std::exp(u[r][f] - half_square - (keys ? sequence_max : std::ranges::max(u[r]))) + 1e-4;
  });
}

class Performer : public Simulated {
 protected:
  template <Features kKind, class T, int Heads, int Head, int Count, bool kIsAlone = false>
  void check(int tokens, float size = 1) {
    const auto q = random<Heads * Head, T>(70, size), k = random<Heads * Head, T>(tokens, size),
               v = random<Heads * Head, T>(tokens, size, size);
    const auto projection = random<Head, T>(Count, 0.3f);
    const auto* const packed_projection = pack_matrix<Count>(projection);
    const auto out = allocate_rows<Heads * Head>(q.count);
    constexpr int kContext = Heads * get_context_floats(Head, Count);
    constexpr std::size_t kTemporary = kIsAlone ? get_performer_temporary(Head, sizeof(T)) : 0;
    launcher_.parallel_for<LaunchConfig{
        .temporary = kTemporary,
        .scratch = kTemporary + sizeof(float) * kContext,
        .warp_rows = kIsAlone ? count_performer_read_tiles(Head, sizeof(T)) * kTile : kTile}>(
        {tokens}, [=](const Task& task) {
          const auto context = task.scratch.tensor<kContext>(kTemporary);
          for (const Range chunk :
               Chunks(task.rows, is_pointwise(kKind) && !kIsAlone ? kBlockRows : tokens)) {
            performer_context<Heads, kKind>(task, context(), k(chunk), v(chunk), *packed_projection, chunk,
                                            tokens);
          }
          performer_read<Heads, kKind>(task, out, q, context(), *packed_projection);
        });
    ASSERT_STREQ(launcher_.status().message, "ok");
    for (int head = 0; head < Heads; ++head) {
      const auto get_head_values = [&](auto rows) { return get_values(get_head<Head>(rows, head)); };
      const Values scores =
          matmul_transposed(compute_features(kKind, get_head_values(q), get_values(projection), false),
                            compute_features(kKind, get_head_values(k), get_values(projection), true));
      EXPECT_LT(
          compute_relative_error(get_head_values(out),
                                 matmul_transposed(normalize_rows(scores), transpose(get_head_values(v)))),
          kTolerance<T>);
    }
  }
};

TEST_F(Performer, ReluOverChunks) { check<Features::kRelu, BFloat, 4, 16, 64>(300); }
TEST_F(Performer, OddSizes) { check<Features::kExp, float, 3, 21, 29>(140); }
TEST_F(Performer, SoftmaxKernel) { check<Features::kSoftmax, float, 2, 16, 40>(25); }
TEST_F(Performer, NoProjection) { check<Features::kNoProjection, float, 2, 12, 12>(25); }

// Σ v·φ(k) is about 4 million here.
TEST_F(Performer, SumsOverALongSequenceStayWithinF16) { check<Features::kRelu, Half, 4, 16, 64>(5000, 40); }
TEST_F(Performer, InTheLaunchShapesOfUnfusedSteps) { check<Features::kRelu, Half, 3, 36, 129, true>(300); }

}  // namespace
}  // namespace diecast::cuda
