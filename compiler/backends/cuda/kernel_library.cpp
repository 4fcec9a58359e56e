// The properties of the runtime/cuda kernels that the conversion passes query.
#include "compiler/backends/cuda/cuda.h"
#include "compiler/backends/cuda/stored_types.h"
#include "compiler/dialect/nn/dataflow.h"
#include "compiler/dialect/nn/visit.h"

namespace diecast {

using namespace mlir;

namespace {

// The warps of a block that has its step to itself and gains from a finer partition.
constexpr int kNarrowWarps = 4;

enum class BoundedSize : std::uint8_t { kMin, kMax };

// The tasks of each sequence that fill the GPU with blocks of kNarrowWarps, if bounded axes have that size.
int64_t count_filling_tasks(nn::Computation op, BoundedSize size = BoundedSize::kMin) {
  const nn::AccessPattern pattern = op.get_access_pattern();
  int64_t sequences = 1;
  for (const auto [axis, extent] : llvm::enumerate(pattern.domain())) {
    if (!pattern.spans(static_cast<int>(axis)) && (size == BoundedSize::kMax || !extent.getBounded()))
      sequences *= extent.getSize();
  }
  return std::max<int64_t>(1, cuda::kResidentGemmBlocks / sequences);
}

KernelRequirements get_gemm_requirements(int64_t tasks, int temporary, int64_t phases = 1,
                                         std::size_t workspace = 0) {
  return {
      std::min<int64_t>(tasks, INT_MAX),
      static_cast<std::size_t>(temporary),
      {.threads = cuda::kGemmThreads, .phases = phases, .workspace_bytes = static_cast<int64_t>(workspace)}};
}

// `score_depth` is K of the GEMM that computes the scores, and `value_columns` is N of the one that applies
// them. Each is zero if the op has no such GEMM.
KernelRequirements get_shared_scores_requirements(nn::Computation op, cuda::SharedScoresLayout layout,
                                                  int64_t score_depth, int64_t value_columns) {
  constexpr int kMinSplitDepth = 256;
  const cuda::GemmTile tile = cuda::get_largest_tile(layout.element_bytes);
  const int64_t splits =
      std::min<int64_t>(std::max<int64_t>(count_filling_tasks(op) / layout.count_score_tiles(), 1),
                        llvm::divideCeil(score_depth, kMinSplitDepth));
  const int64_t softmax_tasks = std::min<int64_t>(
      llvm::divideCeil(int64_t{layout.heads} * layout.queries, cuda::kGemmWarps), count_filling_tasks(op));
  const int64_t value_tasks = int64_t{layout.heads} * ceil_div(layout.queries, tile.rows) *
                              static_cast<int64_t>(llvm::divideCeil(value_columns, tile.columns));
  return get_gemm_requirements(std::max({splits * layout.count_score_tiles(), softmax_tasks, value_tasks}),
                               tile.get_temporary(layout.element_bytes),
                               1 + (score_depth > 0) + (value_columns > 0),
                               layout.get_bytes(static_cast<int>(splits)));
}

class CudaKernelLibrary final : public KernelLibrary {
 public:
  explicit CudaKernelLibrary(CudaOperand operand) : operand_(operand) {}

  // Steps without GEMMs get small tiles, since they are memory-bound and need many thread blocks.
  int64_t tile(ArrayRef<nn::Computation> ops) const override {
    constexpr int kElements = 16 * cuda::kThreads;
    int rows = 1, row_multiple = 1;  // a norm occupies every warp with a multiple of this many rows
    for (nn::Computation op : ops) {
      if (op.get_multiply_adds() > 0)
        return has_wide_elementwise_chain(ops) ? cuda::kBlockRows / 2 : cuda::kBlockRows;
      const int width = get_width(op.result());
      // These loop over the sequences, so a task has only enough rows for one item per warp.
      if (isa<nn::ReduceMeanOp, nn::ReduceSumOp>(op)) return std::max(1, 16 * cuda::kWarps / width);
      if (auto weigh = dyn_cast<nn::WeighSequencesOp>(*op))
        return std::max<int64_t>(1, kNarrowWarps / weigh.getHeads());
      rows = std::max(rows, kElements / width);
      if (isa<nn::NormalizeOp>(op))
        row_multiple = std::max(row_multiple, cuda::kLanes / cuda::count_norm_lanes(width) * cuda::kWarps);
    }
    return std::min(std::max(rows / row_multiple, 1) * row_multiple, cuda::kBlockRows);
  }

  KernelRequirements get_requirements(nn::Computation op, int64_t) const override {
    KernelRequirements requirements;
    nn::visit(op, [&](auto typed) { requirements = get_op_requirements(typed); });
    return requirements;
  }

  Type get_matrix_element(nn::Computation gemm) const override { return get_operand_type(gemm.getContext()); }

  Type get_projection_element(nn::TensorType projection, nn::FeaturesAttr kind) const override {
    return requires_f32(kind) ? projection.getElement() : get_operand_type(projection.getContext());
  }

  plan::Role get_outer_product_role(nn::OuterProductOp) const override { return plan::Role::gemm_matrix; }

  nn::TensorType get_stored_type(Value value) const override {
    return get_cuda_stored_type(value, get_operand_type(value.getContext()));
  }

  int64_t get_scratch_pitch(int64_t width) const override {
    return cuda::get_scratch_pitch(static_cast<int>(width));
  }

 private:
  // Whether an elementwise op reads and writes more scratch than shared memory holds for kBlockRows rows.
  bool has_wide_elementwise_chain(ArrayRef<nn::Computation> ops) const {
    const auto is_member = [&](Operation* op) {
      return llvm::is_contained(ops, dyn_cast_if_present<nn::Computation>(op));
    };
    const auto get_scratch_bytes = [&](Value value) -> int64_t {
      const auto is_local_use = [&](const nn::Use& use) { return is_member(use.user()); };
      if (!is_member(value.getDefiningOp()) || !llvm::all_of(nn::get_uses(value), is_local_use)) return 0;
      return cuda::kBlockRows * get_scratch_pitch(get_width(value)) * get_element_bytes(value);
    };
    return llvm::any_of(ops, [&](nn::Computation op) {
      const int64_t bytes =
          llvm::sum_of(llvm::map_range(op->getOperands(), get_scratch_bytes), get_scratch_bytes(op.result()));
      return op.get_multiply_adds() == 0 && std::cmp_greater(bytes, cuda::kMinSharedMemoryPerBlock);
    });
  }

  // These are partitioned by rows only, and use no scratch of their own.
  template <class Op>
    requires llvm::is_one_of<Op, nn::GemmOp, nn::NormalizeOp, nn::StandardizeOp, nn::SoftmaxOp, nn::LookupOp,
                             nn::ActivationOp, nn::AddOp, nn::MultiplyOp, nn::CopyOp, nn::SeparationOp,
                             nn::SinusoidOp, nn::FirstOnlyOp, nn::ReduceMeanOp, nn::ReduceSumOp,
                             nn::MomentsOp, nn::SoftmaxPoolOp>::value
  static KernelRequirements get_op_requirements(Op) {
    return {};
  }

  static KernelRequirements get_op_requirements(nn::LinearOp op) {
    return {.max_partitions = ceil_div(get_width(op), cuda::kPanel)};
  }
  static KernelRequirements get_op_requirements(nn::AttentionMapOp op) {
    return {.max_partitions = count_query_blocks(op, cuda::kBlockRows)};
  }
  static KernelRequirements get_op_requirements(nn::WeighSequencesOp op) {
    return {.max_partitions = ceil_div(static_cast<int>(op.getHeads()), kNarrowWarps),
            .launch_shape = {.threads = int64_t{kNarrowWarps} * cuda::kLanes}};
  }
  KernelRequirements get_op_requirements(nn::TiedMapOp op) const {
    const int heads = get_width(op), tokens = get_size(op, 1);
    return get_shared_scores_requirements(
        op, {heads, tokens, tokens, get_element_bytes(op.getQuery())},
        int64_t{get_size(op.getQuery(), 1)} * get_width(op.getQuery()) / heads, 0);
  }
  KernelRequirements get_op_requirements(nn::GivenAttentionOp op) const {
    const int heads = get_width(op.getScores()), tokens = get_size(op, 2);
    return get_shared_scores_requirements(op, {heads, tokens, tokens, get_element_bytes(op.getValue())}, 0,
                                          int64_t{get_size(op, 1)} * get_width(op) / heads);
  }
  KernelRequirements get_op_requirements(nn::ConvolutionOp op) const {
    const cuda::GemmTile tile = cuda::get_convolution_tile(get_width(op), get_operand_bytes());
    const auto row_tiles =
        static_cast<int64_t>(llvm::divideCeil(int64_t{get_size(op, 1)} * get_size(op, 2), tile.rows));
    return get_gemm_requirements(row_tiles * ceil_div(get_width(op), tile.columns),
                                 tile.get_temporary(get_operand_bytes()));
  }
  KernelRequirements get_op_requirements(nn::PerformerContextOp op) const {
    const bool is_staged = is_pointwise(op.getKindAttr().to_runtime());
    const int temporary =
        is_staged ? cuda::get_performer_temporary(get_width(op.getProjection()), get_projection_bytes(op))
                  : 0;
    return {.max_partitions = op.getHeads(), .launch_shape = {.temporary = temporary}};
  }
  KernelRequirements get_op_requirements(nn::PerformerReadOp op) const {
    const int tiles =
        cuda::count_performer_read_tiles(get_width(op.getProjection()), get_projection_bytes(op));
    return {.launch_shape = {.warp_rows = int64_t{tiles} * cuda::kTile}};
  }
  static KernelRequirements get_op_requirements(nn::PatchesOp op) {
    return {.max_partitions = get_size(op, 1)};
  }
  static KernelRequirements get_op_requirements(nn::ConcatOp op) {
    return {.max_partitions = get_size(op, op.getAxis())};
  }
  KernelRequirements get_op_requirements(nn::OuterProductOp op) const {
    const cuda::OuterProductLayout layout{get_width(op.getLeft()), get_width(op.getRight()), get_width(op),
                                          get_operand_bytes()};
    // Each task has a buffer of its own, and together they should stay in the L2 cache.
    constexpr int64_t kCacheBytes = 40 << 20, kMinTasks = 32;
    const auto group_bytes = static_cast<int64_t>(layout.get_group_bytes());
    const int64_t groups = cuda::GemmTile{layout.get_group_height(), layout.get_group_width()}.count_blocks(
        get_size(op, 1), get_size(op, 2));
    const int64_t tasks =
        std::min({groups, count_filling_tasks(op), std::max(kCacheBytes / group_bytes, kMinTasks)});
    return get_gemm_requirements(tasks, layout.get_temporary(), 1, tasks * group_bytes);
  }
  KernelRequirements get_op_requirements(nn::AttentionOp op) const {
    const int heads = static_cast<int>(op.getHeads()), element_bytes = get_element_bytes(op.getQuery());
    if (op.getTie()) {
      const int64_t depth = int64_t{get_size(op, *op.getAcross())} * get_head_width(op);
      return get_shared_scores_requirements(
          op, {heads, get_size(op, op.getAxis()), get_size(op.getKey(), op.getAxis()), element_bytes}, depth,
          depth);
    }
    const int queries = get_size(op, op.getAxis()), keys = get_size(op.getKey(), op.getAxis());
    const int64_t blocks = count_query_blocks(op, kNarrowWarps * cuda::kTile);
    const int64_t filling_tasks = count_filling_tasks(op, BoundedSize::kMax);
    KernelRequirements requirements{
        blocks,
        static_cast<std::size_t>(cuda::get_attention_temporary(get_head_width(op), element_bytes)),
        {.threads = int64_t{kNarrowWarps} * cuda::kLanes}};
    // Two query tiles per warp halve the shared memory traffic, if enough blocks remain at the bounds.
    const int64_t wide_blocks = count_query_blocks(op, 2 * kNarrowWarps * cuda::kTile);
    if (cuda::fits_two_query_tiles(get_head_width(op), element_bytes) && wide_blocks < blocks &&
        wide_blocks >= filling_tasks) {
      requirements.max_partitions = wide_blocks;
      requirements.launch_shape.warp_rows = int64_t{2} * cuda::kTile;
    }
    const int64_t splits = std::min<int64_t>(filling_tasks / blocks, keys / kMinSplitKeys);
    if (splits >= kMinKeySplits && !op.getMask() && cuda::fits_registers(get_head_width(op), element_bytes)) {
      requirements.max_partitions = blocks * splits;
      requirements.launch_shape.phases = 2;
      requirements.launch_shape.workspace_bytes =
          splits * queries * cuda::get_split_pitch(get_width(op), heads) * 4;
    }
    return requirements;
  }

  int get_operand_bytes() const { return operand_ == CudaOperand::kF32 ? 4 : 2; }
  int get_projection_bytes(auto performer) const {
    return requires_f32(performer.getKindAttr()) ? 4 : get_operand_bytes();
  }

  Type get_operand_type(MLIRContext* context) const {
    if (operand_ == CudaOperand::kF16) return Float16Type::get(context);
    if (operand_ == CudaOperand::kBf16) return BFloat16Type::get(context);
    return Float32Type::get(context);
  }

  static int get_head_width(nn::AttentionOp attention) {
    return get_width(attention) / static_cast<int>(attention.getHeads());
  }

  static int64_t count_query_blocks(auto op, int block_rows) {
    return op.getHeads() * ceil_div(get_size(op.getQuery(), op.getAxis()), block_rows);
  }

  int get_element_bytes(Value value) const {
    return get_stored_element_bytes(value, get_operand_type(value.getContext()));
  }

  CudaOperand operand_;
};

}  // namespace

std::unique_ptr<const KernelLibrary> get_cuda_kernels(CudaOperand operand) {
  return std::make_unique<CudaKernelLibrary>(operand);
}

}  // namespace diecast
