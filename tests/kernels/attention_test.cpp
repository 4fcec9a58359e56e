#include "tests/kernels/support.h"

#define HWY_TARGET_INCLUDE "tests/kernels/attention_test.cpp"
#include <hwy/foreach_target.h>
#include <hwy/tests/hwy_gtest.h>

#include "runtime/cpu/kernels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace diecast::HWY_NAMESPACE {

namespace ref = reference;
using enum AttentionScratch::Values;

constexpr int kHeads = 2, kHead = 19, kWidth = kHeads * kHead;
using Tokens = Floats3<kWidth>;

void AttendsForAnyLengthAndPartition() {
  // Scores of hundreds would overflow a softmax that did not subtract their maximum.
  for (const auto& [queries, keys, spread] : {std::tuple(1, 50, 1.0),
                                              {17, 1, 1.0},
                                              {65, 65, 1.0},
                                              {100, 23, 8.0},
                                              {kMinOnlineSoftmaxKeys + 1, kMinOnlineSoftmaxKeys, 1.0},
                                              {2, kMinOnlineSoftmaxKeys, 1.0},
                                              {50, 2 * kMinOnlineSoftmaxKeys + 3, 8.0}}) {
    const Array q = random_array({1, queries, kWidth}, spread), k = random_array({1, keys, kWidth}, spread),
                v = random_array(k.dims);
    Tokens qs(q), ks(k), vs(v), unpartitioned(q.dims), partitioned(q.dims);
    for (const auto& [out, partition_count] : {std::pair(&unpartitioned, 1), {&partitioned, 3}}) {
      run_partitions(partition_count, AttentionScratch{keys, kHead, kContiguous}.bytes(),
                     [&](const Task& task) {
                       attention<kHeads>(task, out->rows(), qs.rows(), ks.rows(), vs.rows(), 0.25f);
                     });
    }
    EXPECT_LT(unpartitioned.error_from(ref::attention(q, k, v, {1, kHeads}, {0.25})), 1e-6 * spread)
        << queries;
    EXPECT_EQ(unpartitioned.values, partitioned.values);
  }
}

// A long sequence is processed in key blocks, whose maximum score may rise or fall from one to the next.
void AttendsToALongSequenceWhoseScoresDrift() {
  constexpr int kKeys = kMinOnlineSoftmaxKeys + 77;
  Array q({1, 4, kWidth}), k = random_array({1, kKeys, kWidth});
  for (int i = 0; i < std::ssize(q.values); ++i)
    q.values[i] = std::array{1.0, -1.0, 0.0625, -0.0625}[i / kWidth];
  for (int i = 0; i < std::ssize(k.values); ++i) {
    const int key = i / kWidth;
    k.values[i] = static_cast<float>(k.values[i] + key / 32.0);
  }
  const Array v = random_array(k.dims);
  Tokens qs(q), ks(k), vs(v), out(q.dims);
  run_partitions(1, AttentionScratch{kKeys, kHead, kContiguous}.bytes(), [&](const Task& task) {
    attention<kHeads>(task, out.rows(), qs.rows(), ks.rows(), vs.rows(), 0.25f);
  });
  EXPECT_LT(out.error_from(ref::attention(q, k, v, {1, kHeads}, {0.25})), 1e-5);
}

void WritesTheAttentionMap() {
  const Array q = random_array({1, 21, kWidth}), k = random_array({1, 9, kWidth});
  Tokens qs(q), ks(k);
  Floats3<9> map(Dims{1, 21L * kHeads, 9});
  run_partitions(2, AttentionScratch{9, kHead}.bytes(), [&](const Task& task) {
    attention_map<kHeads>(task, map.rows(), qs.rows(), ks.rows(), 0.3f);
  });
  EXPECT_LT(map.error_from(ref::attention_map(q, k, {1, kHeads}, {0.3})), 1e-6);
}

void NormsAndTurnsEachHead() {
  constexpr int kEven = 22, kTokens = 53;
  const Array q = random_array({1, kTokens, 2L * kEven}, 30), k = random_array(q.dims),
              v = random_array(q.dims);
  const Array norm_scale = random_array({1, 1, kEven}), norm_bias = random_array(norm_scale.dims);
  const Array angles = random_array({1, kTokens, kEven});
  Floats3<2 * kEven> qs(q), ks(k), vs(v), out(q.dims);
  Floats3<kEven> norm_scales(norm_scale), norm_biases(norm_bias), table(angles);
  run_partitions(3, AttentionScratch{kTokens, kEven, kContiguous, 0, true}.bytes(), [&](const Task& task) {
    attention<2>(task, out.rows(),
                 rotary(layer_norm(qs.rows(), norm_scales.rows(), norm_biases.rows(), 0.1f), table.rows()),
                 rotary(ks.rows(), table.rows()), vs.rows(), 0.1f);
  });
  const Array queries = ref::rotate(ref::normalize(q, Norm::kLayer, norm_scale, norm_bias, 0.1), angles, 1);
  EXPECT_LT(out.error_from(ref::attention(queries, ref::rotate(k, angles, 1), v, {1, 2}, {0.1})), 1e-6);
}

template <int Height, int Width, int Leading, Mask kMask>
void check_bias() {
  constexpr int kTokens = Leading + Height * Width, kEntries = count_relative_entries(Height, Width, Leading);
  const Array q = random_array({1, kTokens, kWidth}), k = random_array(q.dims), v = random_array(q.dims);
  const Array bias = random_array({1, 1, std::int64_t{kHeads} * kEntries}, 2);
  Tokens qs(q), ks(k), vs(v), out(q.dims);
  Floats3<kHeads * kEntries> table(bias);
  run_partitions(3, AttentionScratch{kTokens, kHead, kContiguous, kEntries}.bytes(), [&](const Task& task) {
    attention<kHeads, kMask>(task, out.rows(), qs.rows(), ks.rows(), vs.rows(),
                             relative_positions<Height, Width, Leading>(table.rows()), 0.25f);
  });
  const ref::Scoring scoring{0.25, kMask, bias, {Height, Width}, Leading};
  EXPECT_LT(out.error_from(ref::attention(q, k, v, {1, kHeads}, scoring)), 1e-6) << Height << "x" << Width;
}

void AddsABiasForAnyGrid() {
  check_bias<7, 9, 1, Mask::kNone>();
  check_bias<1, 1, 50, Mask::kNone>();
  check_bias<2, 37, 0, Mask::kCausal>();
}

// Even a huge value must not leak into earlier tokens.
void HidesLaterTokens() {
  const Array q = random_array({1, 70, kWidth}), k = random_array(q.dims), v = random_array(q.dims);
  Tokens qs(q), ks(k), vs(v), out(q.dims), disturbed(q.dims);
  const auto attend = [&](Tokens& result) {
    run_partitions(2, AttentionScratch{70, kHead}.bytes(), [&](const Task& task) {
      attention<kHeads, Mask::kCausal>(task, result.rows(), qs.rows(), ks.rows(), vs.rows(), 0.25f);
    });
  };
  attend(out);
  EXPECT_LT(out.error_from(ref::attention(q, k, v, {1, kHeads}, {0.25, Mask::kCausal})), 1e-6);
  vs.rows()[69][0] = 1e38f;
  attend(disturbed);
  EXPECT_TRUE(std::equal(out.rows()[0], out.rows()[69], disturbed.rows()[0]));
}

template <int Head>
Floats3<2 * Head> in_int16(const Array& q, const Array& k, const Array& v, int partition_count = 1) {
  Floats3<2 * Head> qs(q), ks(k), vs(v), out(q.dims);
  const int keys = ks.rows().count;
  run_partitions(partition_count, AttentionScratch{keys, Head, kInt16}.bytes(), [&](const Task& task) {
    int16_attention<2>(task, out.rows(), qs.rows(), ks.rows(), vs.rows(), 0.25f);
  });
  return out;
}

template <int Head = kHead>
double int16_error(const Array& q, const Array& k, const Array& v) {
  return in_int16<Head>(q, k, v).error_from(ref::attention(q, k, v, {1, 2}, {0.25}));
}

void AttendsInInt16ForAnyLengthAndPartition() {
  for (const auto& [queries, keys] : {std::pair(1, 50),
                                      {17, 1},
                                      {65, kKeyBlock},
                                      {100, kKeyBlock + 1},
                                      {kMinOnlineSoftmaxKeys, 3 * kKeyBlock + 7}}) {
    const Array q = random_array({1, queries, kWidth}), k = random_array({1, keys, kWidth}),
                v = random_array(k.dims);
    EXPECT_LT(int16_error(q, k, v), 5e-4) << keys;
    EXPECT_EQ(in_int16<kHead>(q, k, v).values, in_int16<kHead>(q, k, v, 3).values) << keys;
  }
  const auto make_operand = [] { return random_array({1, 37, 128}); };
  EXPECT_LT(int16_error<64>(make_operand(), make_operand(), make_operand()), 5e-4);
}

void KeepsInt16AttentionAccurateOnAdversarialTokens() {
  const Dims dims = {1, 4 * kKeyBlock, kWidth};
  const Array q = random_array({1, 20, kWidth}), k = random_array(dims), v = random_array(dims);
  const auto times = [](const Array& x, double factor) { return ref::multiply(x, Array({1}, factor)); };
  // A component common to all keys must cost no precision, and no magnitude may overflow or underflow.
  EXPECT_LT(int16_error(q, ref::add(k, random_array({1, 1, kWidth}, 300)), v), 5e-4);
  EXPECT_LT(int16_error(times(q, 0x1p70), times(k, 0x1p-70), times(v, 0x1p100)), 2e-3);
  EXPECT_LT(int16_error(q, k, times(v, 0x1p-80)), 2e-3);
  EXPECT_LT(int16_error(times(q, 64), k, v), 2e-3);

  // The largest accumulators: equal weights, and equal values within each key block.
  Array steps(dims, 1);
  std::fill_n(steps.values.begin(), kKeyBlock * kWidth, -7);
  EXPECT_LT(int16_error(Array(q.dims, 0), k, steps), 5e-4);

  // The first key takes nearly all of the probability and has a zero value, so the result consists of the
  // tail, where each probability would round to zero relative to the first.
  Array sink(dims), by_run(dims);
  for (int i = kWidth; i < std::ssize(sink.values); ++i) {
    const int run = i / kWidth / kKeyBlock;
    sink.values[i] = run < 2 ? -2.25 : -9;
    by_run.values[i] = std::array{1, 4, 0, -1}[run];
  }
  EXPECT_LT(int16_error(Array(q.dims, 1), sink, by_run), 1e-3);
}

// Sinks take nearly all of the probability and have small values, so the result consists of the other keys.
void KeepsInt16AttentionAccurateWithSinks() {
  constexpr int kKeys = 2 * kKeyBlock + 5;
  for (const std::vector<int>& sinks : {std::vector{0}, {kKeys - 1}, {1, 2, 3, 4, kKeyBlock + 9}}) {
    for (const auto& [score, value_scale, value_mean] : {std::tuple(4.0, 0.0, 0.0),
                                                         {9.0, 0.0, 0.0},
                                                         {9.0, 0.01, 3.0},
                                                         {20.0, 0.0, 0.5},
                                                         {14.0, 1e-4, 0.0}}) {
      Array q = random_array({1, 20, kWidth}), k = random_array({1, kKeys, kWidth});
      Array v = ref::add(random_array(k.dims), Array({1}, value_mean));
      for (int i = 0; i < std::ssize(q.values); i += kHead) q.values[i] = 4;
      for (int i = 0; i < std::ssize(k.values); ++i) {
        const bool is_sink = std::ranges::count(sinks, i / kWidth) > 0;
        if (i % kHead == 0) k.values[i] = is_sink ? score : 0;
        v.values[i] = static_cast<float>(v.values[i] * (is_sink ? value_scale : 1));
      }
      EXPECT_LT(int16_error(q, k, v), 1e-3) << sinks.front() << ", score " << score;
    }
  }
}

// A key with a huge value and a negligible probability must cost the other keys no bits.
void KeepsInt16AttentionAccurateWithIgnoredOutliers() {
  Array k = random_array({1, 100, kWidth}), v = random_array(k.dims);
  std::fill_n(k.values.begin(), kWidth, -5);
  std::fill_n(v.values.begin(), kWidth, 3000);
  EXPECT_LT(int16_error(Array({1, 20, kWidth}, 1), k, v), 5e-4);
}

void CarriesNanThroughInt16Attention() {
  const Array clean = random_array({1, 40, kWidth});
  Array spoilt = clean;
  spoilt.values[3 * kWidth + 1] = NAN;
  EXPECT_TRUE(std::isnan(in_int16<kHead>(clean, spoilt, clean).rows()[9][0]));
  EXPECT_TRUE(std::isnan(in_int16<kHead>(clean, clean, spoilt).rows()[9][1]));
  Tokens out = in_int16<kHead>(spoilt, clean, clean);
  EXPECT_TRUE(std::isnan(out.rows()[3][0]));
  EXPECT_TRUE(std::isfinite(out.rows()[3][kHead]) && std::isfinite(out.rows()[4][0]));
}

void TurnsAndBiasesInInt16() {
  constexpr int kEven = 22, kTokens = 1 + 11 * 13, kEntries = count_relative_entries(11, 13, 1);
  const Array q = random_array({1, kTokens, 2L * kEven}), k = random_array(q.dims), v = random_array(q.dims);
  const Array angles = random_array({1, kTokens, kEven}), bias = random_array({1, 1, 2L * kEntries}, 2);
  Floats3<2 * kEven> qs(q), ks(k), vs(v), out(q.dims);
  Floats3<kEven> turns(angles);
  Floats3<2 * kEntries> table(bias);
  const std::size_t bytes = AttentionScratch{kTokens, kEven, kInt16, kEntries, true}.bytes();
  run_partitions(3, bytes, [&](const Task& task) {
    int16_attention<2>(task, out.rows(), rotary(qs.rows(), turns.rows()), rotary(ks.rows(), turns.rows()),
                       vs.rows(), relative_positions<11, 13, 1>(table.rows()), 0.1f);
  });
  const ref::Scoring scoring{0.1, Mask::kNone, bias, {11, 13}, 1};
  EXPECT_LT(out.error_from(
                ref::attention(ref::rotate(q, angles, 1), ref::rotate(k, angles, 1), v, {1, 2}, scoring)),
            5e-4);
}

void TiesSequences() {
  const Array q = random_array({4, 21, kWidth}), k = random_array(q.dims), v = random_array(q.dims),
              probe = random_array({1, 21, kWidth});
  Tokens qs(q), ks(k), vs(v), probes(probe), out(q.dims);
  run_partitions(2, AttentionScratch{21, kHead}.bytes(), [&](const Task& task) {
    tied_attention<kHeads, Tie::kEven>(task, out.sequences(), qs.sequences(), ks.sequences(), vs.sequences(),
                                       0.5f);
  });
  EXPECT_LT(out.error_from(ref::attention(q, k, v, {1, kHeads}, {0.25}, 0)), 1e-6);
  run_partitions(1, get_weigh_sequences_temporary(4), [&](const Task& task) {
    weigh_sequences<kHeads>(task, out.sequences(), qs.sequences(), probes.rows(), ks.sequences(), 0.5f);
  });
  EXPECT_LT(out.error_from(ref::weigh_sequences(q, probe, k, {0, kHeads}, 0.5)), 1e-6);
}

template <int Count>
void pack(const Array& projection, Projection<kHead, Count>& packed) {
  for (int i = 0; i < Count * kHead; ++i)
    packed.values[i % kHead][i / kHead] = static_cast<float>(projection.values[i]);
}
template <int Count>
void pack(const Array& projection, Int16Projection<kHead, Count>& packed) {
  EXPECT_EQ(sizeof(packed), get_int16_projection_bytes(kHead, Count));
  pack_int16_projection(projection.values, kHead, &packed);
}

template <Features kKind, int Count, template <int, int> class Packed = Projection>
void check_performer(const Array& q, const Array& k, const Array& v, const Array& projection,
                     double tolerance) {
  const int tokens = static_cast<int>(q.dims[1]);
  Packed<kHead, Count> packed{};
  pack(projection, packed);
  Tokens qs(q), ks(k), vs(v), out(q.dims);
  constexpr int kContext = kHeads * get_context_floats(kHead, Count);
  Floats3<kContext> context(Dims{1, 1, kContext});
  for (const Range chunk : Chunks({0, tokens}, is_pointwise(kKind) ? 64 : tokens)) {
    run_partitions(2, get_performer_temporary(kHead, Count), [&](const Task& task) {
      performer_context<kHeads, kKind>(task, context.rows(), ks.rows()(chunk), vs.rows()(chunk), packed,
                                       chunk, tokens);
    });
  }
  run_partitions(1, get_performer_temporary(kHead, Count), [&](const Task& task) {
    performer_read<kHeads, kKind>(task, out.rows(), qs.rows(), context.rows(), packed);
  });
  const Array state = ref::performer_context(k, v, projection, {1, kHeads}, kKind);
  EXPECT_LT(out.error_from(ref::performer_read(q, state, projection, {1, kHeads}, kKind)), tolerance)
      << tokens;
}

template <Features kKind, int Count, template <int, int> class Packed = Projection>
void check_performer(int tokens, double tolerance = 2e-6) {
  const auto any = [&] { return random_array({1, tokens, kWidth}); };
  const Array q = any(), k = any(), v = any();
  check_performer<kKind, Count, Packed>(q, k, v, random_array({Count, kHead}, 0.4), tolerance);
}

void RunsEveryFeatureMap() {
  for (const int tokens : {1, 31, 150}) {
    check_performer<Features::kRelu, 70>(tokens);
    check_performer<Features::kRelu, 70, Int16Projection>(tokens, 1e-3);
    check_performer<Features::kGelu, 32>(tokens);
    check_performer<Features::kExp, 5>(tokens);
    check_performer<Features::kSoftmax, 21>(tokens);
    check_performer<Features::kNoProjection, kHead>(tokens);
  }
}

void KeepsInt16FeaturesInRange() {
  const auto check = [](const auto&... arrays) {
    check_performer<Features::kRelu, 70, Int16Projection>(arrays..., 1e-3);
  };
  for (const int tokens : {1, 31, 150}) {
    const Dims dims = {1, tokens, kWidth};
    // The largest possible integer accumulators.
    for (const double alike : {0.0, 0x1p-40, 1.0, -4096.0})
      check(Array(dims, alike), Array(dims, alike), Array(dims, alike), Array({70, kHead}, alike));
    // The smallest: queries that have no feature in common with the keys get only the floor.
    check(Array(dims, -1), Array(dims, 1), random_array(dims), random_array({70, kHead}, 0.4));
  }
}

}  // namespace diecast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace diecast {
HWY_BEFORE_TEST(Attention);
HWY_EXPORT_AND_TEST_P(Attention, AttendsForAnyLengthAndPartition);
HWY_EXPORT_AND_TEST_P(Attention, AttendsToALongSequenceWhoseScoresDrift);
HWY_EXPORT_AND_TEST_P(Attention, WritesTheAttentionMap);
HWY_EXPORT_AND_TEST_P(Attention, NormsAndTurnsEachHead);
HWY_EXPORT_AND_TEST_P(Attention, AddsABiasForAnyGrid);
HWY_EXPORT_AND_TEST_P(Attention, HidesLaterTokens);
HWY_EXPORT_AND_TEST_P(Attention, AttendsInInt16ForAnyLengthAndPartition);
HWY_EXPORT_AND_TEST_P(Attention, KeepsInt16AttentionAccurateOnAdversarialTokens);
HWY_EXPORT_AND_TEST_P(Attention, KeepsInt16AttentionAccurateWithSinks);
HWY_EXPORT_AND_TEST_P(Attention, KeepsInt16AttentionAccurateWithIgnoredOutliers);
HWY_EXPORT_AND_TEST_P(Attention, CarriesNanThroughInt16Attention);
HWY_EXPORT_AND_TEST_P(Attention, TurnsAndBiasesInInt16);
HWY_EXPORT_AND_TEST_P(Attention, TiesSequences);
HWY_EXPORT_AND_TEST_P(Attention, RunsEveryFeatureMap);
HWY_EXPORT_AND_TEST_P(Attention, KeepsInt16FeaturesInRange);
}  // namespace diecast
#endif
