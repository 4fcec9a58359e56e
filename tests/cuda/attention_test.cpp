#include "runtime/cuda/attention/attention.h"

#include "runtime/cuda/attention/tied_attention.h"
#include "support.h"

namespace diecast::cuda {
namespace {

constexpr int kHeads = 2;

template <class T>
class Attention : public Simulated {
 protected:
  template <int Head, int Threads = kThreads, int WarpRows = kTile, std::size_t Workspace = 0>
  void check(int queries, int keys) {
    constexpr int kWidth = kHeads * Head;
    const auto q = random<kWidth, T>(queries), k = random<kWidth, T>(keys), v = random<kWidth, T>(keys);
    const auto out = allocate_rows<kWidth>(queries);
    const float scale = 1 / std::sqrt(float{Head});
    launcher_.parallel_for<LaunchConfig{.temporary = get_attention_temporary(Head, sizeof(T)),
                                        .threads = Threads,
                                        .warp_rows = WarpRows,
                                        .phases = Workspace > 0 ? 2 : 1,
                                        .workspace = Workspace}>(
        {queries, 0, kHeads * ceil_div(queries, kBlockRows)},
        [=](const Task& task) { attention<kHeads>(task, out, q, k, v, scale); });
    ASSERT_STREQ(launcher_.status().message, "ok");
    for (int head = 0; head < kHeads; ++head) {
      const auto get_head_values = [&](auto rows) { return get_values(get_head<Head>(rows, head)); };
      EXPECT_LT(
          compute_relative_error(
              get_head_values(out),
              matmul_transposed(softmax(matmul_transposed(get_head_values(q), get_head_values(k)), scale),
                                transpose(get_head_values(v)))),
          kTolerance<T>);
    }
    EXPECT_EQ(cuda_sim::counters.ldmatrix > 0, sizeof(T) == 2 && fits_registers(Head, sizeof(T)));
    EXPECT_EQ(cuda_sim::counters.ldmatrix_conflicts, 0);
  }

  // The workspace has room for three splits along K, and the task count decides how many are used.
  template <int Head, int Queries, int Keys>
  void check_tied(int sequences, int tasks) {
    constexpr int kWidth = kHeads * Head;
    const auto make = [&](int tokens) {
      return split_into_sequences(random<kWidth, T>(sequences * tokens), sequences);
    };
    const auto q = make(Queries), k = make(Keys), v = make(Keys);
    const auto out = split_into_sequences(allocate_rows<kWidth>(sequences * Queries), sequences);
    constexpr LaunchConfig kConfig{
        .temporary = get_largest_tile(sizeof(T)).get_temporary(sizeof(T)),
        .threads = kGemmThreads,
        .phases = 3,
        .workspace = SharedScoresLayout{kHeads, Queries, Keys, sizeof(T)}.get_bytes(3)};
    launcher_.parallel_for<kConfig>({.max_partitions = tasks}, [=](const Task& task) {
      tied_attention<kHeads, Tie::kEven>(task, out, q, k, v, 0.3f);
    });
    ASSERT_STREQ(launcher_.status().message, "ok");
    for (int head = 0; head < kHeads; ++head) {
      const auto join_sequences = [&](auto x) {
        return tabulate(x.first.count, std::size_t{Head} * sequences,
                        [&](int r, int c) { return to_float(x[c / Head][r][head * Head + c % Head]); });
      };
      const Values probabilities =
          softmax(matmul_transposed(join_sequences(q), join_sequences(k)), 0.3 / std::sqrt(sequences));
      EXPECT_LT(compute_relative_error(join_sequences(out),
                                       matmul_transposed(probabilities, transpose(join_sequences(v)))),
                kTolerance<T>);
    }
    EXPECT_EQ(cuda_sim::counters.ldmatrix_conflicts, 0);
  }
};
TYPED_TEST_SUITE(Attention, OperandTypes);

TYPED_TEST(Attention, VitHeadSize) { this->template check<64>(197, 197); }
TYPED_TEST(Attention, FourWarpsAndNoPartialKeyBlock) { this->template check<48, 128>(70, 128); }
TYPED_TEST(Attention, TwoQueryTilesPerWarp) {
  this->template check<64, 128, fits_two_query_tiles(64, sizeof(TypeParam)) ? 2 * kTile : kTile>(197, 197);
}
TYPED_TEST(Attention, SplitKeys) {
  constexpr std::size_t kWorkspace = sizeof(float) * 3 * 70 * get_split_pitch(kHeads * 13, kHeads);
  this->template check<13, 128, kTile, kWorkspace>(70, 333);
  this->template check<13, 128, kTile, kWorkspace>(1, 70);  // room for more splits than there are key blocks
}
TYPED_TEST(Attention, OneQueryOfAnOddWidth) { this->template check<13>(1, 70); }
TYPED_TEST(Attention, HeadsTooWideForRegisters) { this->template check<136>(20, 70); }

TYPED_TEST(Attention, TiedSequencesShareTheirScores) { this->template check_tied<16, 70, 133>(9, 20); }
TYPED_TEST(Attention, TiedSequencesOfAnOddWidthInOneTask) { this->template check_tied<13, 1, 70>(3, 1); }

TYPED_TEST(Attention, WritesTheAttentionMap) {
  constexpr int kTokens = 67;
  const auto q = this->template random<32, TypeParam>(kTokens),
             k = this->template random<32, TypeParam>(kTokens);
  const auto out = this->template allocate_rows<kTokens>(kHeads * kTokens);
  this->launcher_.parallel_for({kTokens},
                               [=](const Task& task) { attention_map<kHeads>(task, out, q, k, 0.25f); });
  ASSERT_STREQ(this->launcher_.status().message, "ok");
  for (int head = 0; head < kHeads; ++head) {
    const Values expected = softmax(
        matmul_transposed(get_values(get_head<16>(q, head)), get_values(get_head<16>(k, head))), 0.25);
    EXPECT_LT(compute_relative_error(get_values(out({head * kTokens, kTokens})), expected),
              kTolerance<float>);
  }
}

}  // namespace
}  // namespace diecast::cuda
