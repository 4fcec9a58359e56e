// The properties of the runtime/cpu kernels that the conversion passes query.
#include <llvm/ADT/TypeSwitch.h>

#include "compiler/backends/cpu/cpu.h"
#include "compiler/backends/cpu/operands.h"
#include "compiler/dialect/nn/visit.h"

namespace diecast {

namespace {

constexpr int64_t kMaxRows = 144;
constexpr int64_t kMaxPackedLhsBytes = 448 << 10;  // the packed LHS's budget in a 1 MiB L2 cache

class CpuKernelLibrary final : public KernelLibrary {
 public:
  explicit CpuKernelLibrary(Operand matrices) : matrices_(matrices) {}

  int64_t tile(llvm::ArrayRef<nn::Computation> ops) const override {
    int64_t rows = kMaxRows;
    for (const nn::Computation op : ops) rows = std::min(rows, get_max_rows(op));
    return rows;
  }

  KernelRequirements get_requirements(nn::Computation op, int64_t rows) const override {
    KernelRequirements requirements;
    nn::visit(op, [&](auto typed) { requirements = get_op_requirements(typed, static_cast<int>(rows)); });
    return requirements;
  }

  mlir::Type get_matrix_element(nn::Computation gemm) const override {
    return get_operand_type(gemm.getContext(), get_operand(gemm)).element;
  }

  // ReLU commutes with scaling, so its features can be computed directly from integer accumulators. Every
  // reduced precision uses int16 for them, which is as fast as bf16 and limits int8's error.
  mlir::Type get_projection_element(nn::TensorType projection, nn::FeaturesAttr kind) const override {
    const bool is_reduced_precision =
        matrices_ != Operand::kF32 && kind.getValue() == nn::Features::relu &&
        fits_int16_projection(static_cast<int>(projection.width()), static_cast<int>(projection.size(0)));
    return get_operand_type(projection.getContext(), is_reduced_precision ? Operand::kInt16 : Operand::kF32)
        .element;
  }

  // With a causal mask, later tokens would change the quantization of earlier ones.
  bool attends_in_int16(nn::AttentionOp op) const override {
    const bool is_large =
        std::min(get_size(op.getQuery(), op.getAxis()), get_keys(op)) >= kMinInt16AttentionTokens;
    const bool fits = get_head_width(op) >= kNr && get_head_width(op) <= kMaxKc;
    return matrices_ != Operand::kF32 && is_large && fits && !op.getTie() && !op.getMask();
  }

  nn::TensorType get_stored_type(mlir::Value value) const override {
    auto context = value.getDefiningOp<nn::PerformerContextOp>();
    if (!context) return nn::get_type(value);
    const int floats =
        get_context_floats(get_width(context.getProjection()), get_size(context.getProjection(), 0));
    return context.getType().with_width(context.getHeads() * floats);
  }

 private:
  // The maximum K of the op's GEMMs.
  static int get_depth(nn::Computation gemm) {
    auto outer = mlir::dyn_cast<nn::OuterProductOp>(*gemm);
    return get_width(outer ? outer.getMatrix() : gemm->getOperand(0));
  }

  Operand get_operand(nn::Computation gemm) const {
    if (get_depth(gemm) < kMinReducedPrecisionDepth || get_width(gemm.result()) < kNr) return Operand::kF32;
    // Winograd's transforms amplify a convolution's rounding errors.
    auto linear = mlir::dyn_cast<nn::LinearOp>(*gemm);
    const bool is_sensitive = linear ? linear.getSensitive() : mlir::isa<nn::ConvolutionOp>(gemm);
    return is_sensitive && matrices_ == Operand::kInt8 ? Operand::kInt16 : matrices_;
  }

  int64_t get_max_rows(nn::Computation op) const {
    return llvm::TypeSwitch<mlir::Operation*, int64_t>(op)
        .Case([&](nn::LinearOp linear) {
          const Blocking blocking(get_width(linear.getInput()), get_operand(linear));
          return kMaxPackedLhsBytes / (int64_t{4} * blocking.get_row_stride());
        })
        .Case([](nn::WeighSequencesOp) { return kNr; })
        .Case<nn::ReduceMeanOp, nn::ReduceSumOp>([](auto) { return kNr; })
        .Default(kMaxRows);
  }

  static int get_head_width(auto op) { return get_width(op.getKey()) / static_cast<int>(op.getHeads()); }
  static int get_keys(auto op) { return get_size(op.getKey(), op.getAxis()); }

  // These are partitioned by rows only, and use no scratch of their own.
  template <class Op>
    requires llvm::is_one_of<Op, nn::NormalizeOp, nn::SoftmaxOp, nn::LookupOp, nn::ActivationOp, nn::AddOp,
                             nn::MultiplyOp, nn::CopyOp, nn::ConcatOp, nn::SeparationOp, nn::SinusoidOp,
                             nn::FirstOnlyOp, nn::ReduceMeanOp, nn::ReduceSumOp, nn::MomentsOp,
                             nn::SoftmaxPoolOp>::value
  static KernelRequirements get_op_requirements(Op, int) {
    return {};
  }

  static KernelRequirements get_op_requirements(nn::GemmOp, int) {
    throw std::logic_error("the CPU runtime has no kernel for nn.gemm");
  }
  KernelRequirements get_op_requirements(nn::LinearOp op, int rows) const {
    return {ceil_div(get_width(op), kPanel),
            get_linear_temporary(rows, get_width(op.getInput()), get_operand(op))};
  }
  KernelRequirements get_op_requirements(nn::AttentionOp op, int) const {
    using enum AttentionScratch::Values;
    return get_attention_requirements(op, op.getTie() ? kNone : attends_in_int16(op) ? kInt16 : kContiguous);
  }
  static KernelRequirements get_op_requirements(nn::AttentionMapOp op, int) {
    return get_attention_requirements(op, AttentionScratch::Values::kNone);
  }
  static KernelRequirements get_op_requirements(nn::TiedMapOp op, int) {
    return get_tied_requirements(op.getKey(), get_width(op));
  }
  static KernelRequirements get_op_requirements(nn::GivenAttentionOp op, int) {
    return get_tied_requirements(op.getValue(), get_width(op.getScores()));
  }
  static KernelRequirements get_op_requirements(nn::PerformerContextOp op, int) {
    return {op.getHeads(), get_temporary_bytes(op.getProjection())};
  }
  static KernelRequirements get_op_requirements(nn::PerformerReadOp op, int) {
    return {.temporary = get_temporary_bytes(op.getProjection())};
  }
  static KernelRequirements get_op_requirements(nn::StandardizeOp op, int) {
    return {.temporary = get_standardize_temporary(get_width(op))};
  }
  static KernelRequirements get_op_requirements(nn::WeighSequencesOp op, int) {
    return {.temporary = get_weigh_sequences_temporary(get_size(op, op.getAxis()))};
  }
  static KernelRequirements get_op_requirements(nn::PatchesOp op, int) {
    return {.max_partitions = get_size(op.getImage(), 1) / op.getChannels() / op.getPatchHeight()};
  }
  KernelRequirements get_op_requirements(nn::ConvolutionOp op, int) const {
    return {get_squares(op, 2),
            get_convolution_temporary(get_width(op.getInput()), get_width(op), get_operand(op))};
  }
  KernelRequirements get_op_requirements(nn::OuterProductOp op, int) const {
    return {get_squares(op, OuterProductBuffers::kSide),
            get_outer_product_temporary(get_width(op.getLeft()), get_width(op.getRight()), get_width(op),
                                        get_operand(op), op.getSymmetric())};
  }

  static KernelRequirements get_attention_requirements(auto op, AttentionScratch::Values values) {
    const mlir::Value bias = op.getRelativeBias();
    const AttentionScratch scratch{
        .key_count = get_keys(op),
        .head_width = get_head_width(op),
        .values = values,
        .bias_entries = bias ? get_width(bias) / static_cast<int>(op.getHeads()) : 0,
        .stages_queries_and_keys = op.getNorm() || op.getKeyAngles()};
    return {op.getHeads() * ceil_div(get_size(op.getQuery(), op.getAxis()), kNr), scratch.bytes()};
  }

  static KernelRequirements get_tied_requirements(mlir::Value feature_map, int heads) {
    const int rows = get_size(feature_map, 2);
    return {int64_t{heads} * ceil_div(rows, kNr),
            AttentionScratch{rows, get_width(feature_map) / heads}.bytes()};
  }

  // More partitions than the maximum thread count add no parallelism.
  static int64_t get_squares(mlir::Value feature_map, int side) {
    return std::min<int64_t>(
        int64_t{1} * ceil_div(get_size(feature_map, 1), side) * ceil_div(get_size(feature_map, 2), side),
        1024);
  }

  static std::size_t get_temporary_bytes(mlir::Value projection) {
    return get_performer_temporary(get_width(projection), get_size(projection, 0));
  }

  Operand matrices_;
};

}  // namespace

std::unique_ptr<const KernelLibrary> get_cpu_kernels(Operand matrices) {
  return std::make_unique<CpuKernelLibrary>(matrices);
}

}  // namespace diecast
