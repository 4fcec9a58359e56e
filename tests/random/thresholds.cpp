#include "tests/random/thresholds.h"

#include "compiler/backends/cpu/cpu.h"
#include "compiler/backends/cuda/cuda.h"
#include "compiler/backends/pipeline.h"

namespace diecast {

namespace {

using enum LayerKind;

constexpr auto kSequences = &LayerSizes::sequence_count, kTokens = &LayerSizes::token_count,
               kWidth = &LayerSizes::width, kHeadWidth = &LayerSizes::head_width,
               kFeatures = &LayerSizes::feature_count;

// The width of the largest square matrix with at most `multiply_adds` elements.
int get_max_side(int64_t multiply_adds) { return static_cast<int>(std::sqrt(multiply_adds)); }

std::vector<Threshold> list_cpu_thresholds() {
  const auto context = make_context();
  const plan::TargetAttr target = find_target("cpu", "f32")->get_attribute(context.get());
  const int row_tile = static_cast<int>(get_cpu_kernels(Operand::kF32)->tile({}));
  const int small_side = get_max_side(target.getMaxSmallGemmSize());
  const LayerSizes int16_attention{.token_count = kMinInt16AttentionTokens};
  return {
      {"a second query tile", kSoftmax, kTokens, kMaxQueryTile},
      {"int16 attention", kSoftmax, kTokens, kMinInt16AttentionTokens - 1},
      {"int16 attention", kSoftmax, kHeadWidth, kNr - 1, int16_attention},
      {"f32 attention at a reduced precision", kSoftmax, kHeadWidth, kMaxKc, int16_attention},
      {"a second key block in int16", kSoftmax, kTokens, kKeyBlock},
      {"online softmax and a contiguous copy of V", kSoftmax, kTokens, kMinOnlineSoftmaxKeys - 1},
      {"two-pass softmax on a long sequence",
       kSoftmax,
       kHeadWidth,
       kMinOnlineSoftmaxKeys - 64,
       {.token_count = kMinOnlineSoftmaxKeys}},
      {"attention fused with its projections", kSoftmax, kSequences,
       static_cast<int>(target.getSaturatingSequenceCount()) - 1, int16_attention},
      {"a chunk loop around attention", kSoftmax, kTokens, row_tile, {.sequence_count = 8}},
      {"a chunk loop around a Performer", kPerformer, kTokens, row_tile, {.sequence_count = 8}},
      {"f32 Performer features at a reduced precision", kPerformer, kHeadWidth, kMaxInt16ProjectionExtent},
      {"f32 Performer features at a reduced precision", kPerformer, kFeatures, kMaxInt16ProjectionExtent},
      {"a second query tile in tied attention", kTied, kTokens, kMaxQueryTile, {.sequence_count = 3}},
      {"reduced precision, by output width", kLinear, kFeatures, kNr - 1},
      {"a matrix-vector kernel", kLinear, kFeatures, 1},
      {"a second column panel", kLinear, kFeatures, kPanel},
      {"reduced precision, by depth", kFeedForward, kWidth, kMinReducedPrecisionDepth - 1},
      {"Winograd's inner product", kFeedForward, kWidth, kMinWinogradDepth - 1},
      {"Winograd's inner product on AVX2", kFeedForward, kWidth, kMinWinogradDepthAvx2 - 1},
      {"a second Hadamard rotation", kFeedForward, kWidth, get_hadamard_size(kMaxKc)},
      {"a second K block", kFeedForward, kWidth, kMaxKc},
      {"a second row tile", kFeedForward, kTokens, row_tile},
      {"partitioning by columns, and int8's deep scaling", kFeedForward, kWidth, small_side},
      {"partitioning one row by columns",
       kFeedForward,
       kWidth,
       get_max_side(target.getMaxSmallGemmSize() / 2),
       {.token_count = 1}},
      {"partitioning a large GEMM by rows",
       kFeedForward,
       kTokens,
       static_cast<int>(target.getSaturatingRowCount()) - 1,
       {.width = small_side + 1}},
      {"split-linears", kPairLinear, kWidth, 15},
      {"a second batch of 2×2 tiles", kConvolution, kTokens, 2 * kSquares, {.sequence_count = 2}},
      {"a second block of sequences",
       kOuterProduct,
       kSequences,
       OuterProductBuffers::kSequenceBlock,
       {.width = 8}},
      {"a second tile of pairs",
       kOuterProduct,
       kTokens,
       OuterProductBuffers::kSide,
       {.sequence_count = 3, .width = 8}},
      {"a second K block in the projection", kOuterProduct, kWidth, 44, {.sequence_count = 3}},
  };
}

std::vector<Threshold> list_cuda_thresholds() {
  const auto context = make_context();
  const plan::TargetAttr target = find_target("cuda", "f16")->get_attribute(context.get());
  // cuBLASLt takes multiples of 8.
  const int small_side = get_max_side(target.getMaxSmallGemmSize()) / 8 * 8;
  return {
      {"a second stage of keys", kSoftmax, kTokens, cuda::count_staged_keys(2)},
      {"a second block of queries in a fused step",
       kSoftmax,
       kTokens,
       cuda::kBlockRows,
       {.sequence_count = 256}},
      {"split keys", kSoftmax, kTokens, kMinSplitKeys * kMinKeySplits - 1},
      {"two query tiles per warp", kSoftmax, kSequences, 131, {.token_count = 65}},
      {"f32 heads outside registers; one block per SM", kSoftmax, kHeadWidth, 64},
      {"16-bit heads outside registers", kSoftmax, kHeadWidth, 128},
      {"attention fused with its projections", kSoftmax, kSequences,
       static_cast<int>(target.getSaturatingSequenceCount()) - 1},
      {"scratch in global memory", kSoftmax, kTokens, 20, {.sequence_count = 256, .head_width = 200}, 30},
      {"one feature tile per warp", kPerformer, kHeadWidth, 48, {.feature_count = 128}},
      {"a second thread block in tied attention",
       kTied,
       kTokens,
       cuda::get_largest_tile(2).rows,
       {.sequence_count = 2}},
      {"a second split along K", kTied, kSequences, 16, {.head_width = 16}},
      {"a second stage of a Performer's keys", kPerformer, kTokens, cuda::count_staged_tokens(16, 2)},
      {"an unfused f32 feed-forward", kFeedForward, kWidth, 64},
      {"an unfused 16-bit feed-forward; a warp per norm", kFeedForward, kWidth, 128},
      {"cuBLASLt", kFeedForward, kWidth, small_side, {}, 8},
      {"isolating a medium GEMM",
       kLinear,
       kTokens,
       kMinRowsToIsolate - 1,
       {.width = 131, .feature_count = 21}},
      {"a second tile of tokens", kConvolution, kTokens, 64, {.sequence_count = 2}},
      {"a second group of pairs", kOuterProduct, kTokens, 8, {.sequence_count = 3, .width = 32}},
      {"one token per product tile", kOuterProduct, kWidth, 64, {.sequence_count = 3, .token_count = 3}},
  };
}

}  // namespace

std::span<const Threshold> get_thresholds() {
  static const std::vector<Threshold> thresholds = [] {
    std::vector<Threshold> all = list_cpu_thresholds();
    all.append_range(list_cuda_thresholds());
    return all;
  }();
  return thresholds;
}

}  // namespace diecast
