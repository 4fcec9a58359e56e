#include "compiler/conversion/kernel_calls.h"

#include "compiler/dialect/nn/visit.h"

namespace diecast {

using namespace mlir;

namespace {

class KernelCallBuilder {
 public:
  KernelCallBuilder(OpBuilder& builder, nn::Computation op, const TaskContext& context,
                    const IRMapping& memory, const KernelLibrary& kernels)
      : builder_(builder),
        op_(op),
        context_(context),
        views_(builder, op.getLoc(), context, memory),
        kernels_(kernels) {}

  void run() {
    nn::visit(op_, [&](auto op) { lower(op); });
  }

 private:
  // The kernel writes the op's result. `arguments` are the remaining ones in Kernels.td.
  template <class Kernel, class... Argument>
  void call(const Argument&... arguments) {
    Kernel::create(builder_, op_.getLoc(), views_.get_view(op_.result()), arguments...);
  }

  void lower(nn::LinearOp op) {
    const Value input = op.getNorm() ? views_.normed(op.getInput(), op.getNormScale(), op.getNormBias(),
                                                     op.getNormAttr(), op.getEpsilonAttr())
                                     : views_.get_view(op.getInput());
    const Value matrix = views_.param(op.getMatrix(), plan::Role::matrix, kernels_.get_matrix_element(op));
    call<plan::LinearOp>(input, matrix, views_.get_views(op.getEpilogueTerms()), op.getActivationAttr());
  }

  // cuBLASLt takes the bias in the result's element type.
  void lower(nn::GemmOp op) {
    const Value input = views_.get_view(op.getInput());
    const Value matrix =
        views_.param(op.getMatrix(), plan::Role::gemm_matrix, kernels_.get_matrix_element(op));
    const Type result_element = get_assignment(op).getMemory().getType().getElement();
    const Value bias =
        op.getBias() ? views_.param(op.getBias(), plan::Role::gemm_bias, result_element) : Value();
    if (op.getGate())
      return call<plan::GatedGemmOp>(views_.get_view(op.getGate()), input, matrix, bias,
                                     op.getActivationAttr());
    call<plan::GemmOp>(input, matrix, bias, op.getResidual() ? views_.get_view(op.getResidual()) : Value(),
                       op.getActivationAttr());
  }

  void lower(nn::NormalizeOp op) {
    call<plan::NormalizeOp>(views_.normed(op.getInput(), op.getNormScale(), op.getNormBias(),
                                          op.getKindAttr(), op.getEpsilonAttr()));
  }
  void lower(nn::ActivationOp op) { call<plan::AddOp>(views_.get_views(op.getInput()), op.getKindAttr()); }
  void lower(nn::AddOp op) { call<plan::AddOp>(views_.get_views(op.getTerms()), nn::ActivationAttr()); }
  void lower(nn::CopyOp op) { call<plan::CopyOp>(views_.get_view(op.getInput())); }
  void lower(nn::ReduceMeanOp op) { call<plan::ReduceMeanOp>(views_.get_view(op.getInput())); }
  void lower(nn::ReduceSumOp op) { call<plan::ReduceSumOp>(views_.get_view(op.getInput())); }
  void lower(nn::SoftmaxOp op) { call<plan::SoftmaxOp>(views_.get_view(op.getInput())); }

  void lower(nn::MomentsOp op) {
    if (op.getMerges()) return call<plan::MergeMomentsOp>(views_.get_view(op.getInput()));
    call<plan::MomentsOp>(views_.get_view(op.getInput()));
  }

  void lower(nn::StandardizeOp op) {
    const SmallVector<Value> rows = views_.get_views(op.getOperands());
    call<plan::StandardizeOp>(rows[0], rows[1], rows[2], rows[3], op.getEpsilonAttr());
  }

  void lower(nn::LookupOp op) {
    const nn::TensorType table = op.getTable().getType();
    const Value indices = views_.get_view(op.getIndices());
    const Window all_rows{{views_.get_full_range(table.getAxes()[0])}, 0, table.width()};
    call<plan::LookupOp>(indices, views_.get_view(op.getTable(), all_rows));
  }

  void lower(nn::ConvolutionOp op) {
    const Value input = views_.get_view(op.getInput());
    const Value filter = views_.param(op.getFilter(), plan::Role::filter, kernels_.get_matrix_element(op));
    call<plan::ConvolutionOp>(input, filter, op.getDilationAttr());
  }

  void lower(nn::OuterProductOp op) {
    const Value left = views_.get_view(op.getLeft());
    const Value right = views_.get_view(op.getRight());
    const Value matrix =
        views_.param(op.getMatrix(), kernels_.get_outer_product_role(op), kernels_.get_matrix_element(op));
    const Value bias = views_.get_view(op.getBias());
    call<plan::OuterProductOp>(left, right, matrix, bias, views_.get_views(op.getNorm()),
                               op.getReductionAttr(), op.getEpsilonAttr());
  }

  void lower(nn::TiedMapOp op) {
    const Value query = views_.get_view(op.getQuery());
    call<plan::TiedMapOp>(query, views_.get_view(op.getKey()), op.getTieAttr(), op.getScaleAttr());
  }

  void lower(nn::GivenAttentionOp op) {
    const Value scores = views_.get_view(op.getScores());
    call<plan::GivenAttentionOp>(scores, views_.get_view(op.getValue()), op.getGivenAttr());
  }

  void lower(nn::MultiplyOp op) {
    const Value left = views_.get_view(op.getLeft());
    call<plan::MultiplyOp>(left, views_.get_view(op.getRight()));
  }

  void lower(nn::SeparationOp op) {
    const Value left = views_.get_view(op.getLeft());
    call<plan::SeparationOp>(left, views_.get_view(op.getRight()));
  }

  void lower(nn::SinusoidOp op) {
    const Value positions = views_.get_view(op.getPositions());
    call<plan::SinusoidOp>(positions, views_.get_view(op.getFrequencies()), op.getFirst());
  }

  void lower(nn::FirstOnlyOp op) {
    call<plan::FirstOnlyOp>(views_.get_view(op.getInput()), context_.indices.at(op.getAxis()));
  }

  void lower(nn::PatchesOp op) {
    call<plan::PatchesOp>(views_.get_view(op.getImage()), op.getPatchHeight(), op.getPatchWidth());
  }

  void lower(nn::ConcatOp op) {
    int64_t offset = 0;
    for (const Value part : op.getParts()) {
      const nn::AxisAttr extent = nn::get_type(part).getAxes()[op.getAxis()];
      Window window = views_.get_window(op);
      if (op.joins_tokens()) {
        window.subscripts[op.getAxis()] = views_.get_full_range(extent, offset);
      } else {
        window.column = offset;
        window.width = extent.getSize();
      }
      const Value input = views_.get_view(part);
      const Value out = views_.get_view(op, window);
      if (op.getPositions()) {
        const Value positions = views_.get_view(op.getPositions(), window);
        plan::AddOp::create(builder_, op.getLoc(), out, ValueRange{input, positions}, nn::ActivationAttr());
      } else {
        plan::CopyOp::create(builder_, op.getLoc(), out, input);
      }
      offset += extent.getSize();
    }
  }

  void lower(nn::AttentionOp op) {
    const Value query = get_queries(op);
    const Value key = get_keys(op);
    const Value value = views_.get_view(op.getValue());
    if (op.getTie()) {
      call<plan::TiedAttentionOp>(query, key, value, op.getHeadsAttr(), op.getTieAttr(), op.getScaleAttr());
    } else if (kernels_.attends_in_int16(op)) {
      call<plan::Int16AttentionOp>(query, key, value, get_bias(op), op.getHeadsAttr(), op.getScaleAttr());
    } else {
      call<plan::AttentionOp>(query, key, value, get_bias(op), op.getHeadsAttr(), op.getMaskAttr(),
                              op.getScaleAttr());
    }
  }

  void lower(nn::AttentionMapOp op) {
    const Value query = get_queries(op);
    const Value key = get_keys(op);
    call<plan::AttentionMapOp>(query, key, get_bias(op), op.getHeadsAttr(), op.getMaskAttr(),
                               op.getScaleAttr());
  }

  Value get_queries(auto op) {
    return prepare_for_scores(op, op.getQuery(), op.getQueryNormScale(), op.getQueryNormBias(),
                              op.getQueryAngles());
  }
  Value get_keys(auto op) {
    return prepare_for_scores(op, op.getKey(), op.getKeyNormScale(), op.getKeyNormBias(), op.getKeyAngles());
  }

  Value prepare_for_scores(auto op, Value input, Value norm_scale, Value norm_bias, Value angles) {
    const Value rows =
        norm_scale ? views_.normed(input, norm_scale, norm_bias, op.getNormAttr(), op.getEpsilonAttr())
                   : views_.get_view(input);
    if (!angles) return rows;
    return plan::RotaryOp::create(builder_, op.getLoc(), rows, views_.get_view(angles));
  }

  // Returns null if there is none.
  Value get_bias(auto op) {
    if (!op.getRelativeBias()) return {};
    const ArrayRef<int64_t> grid = *op.getGrid();
    const int64_t leading = op.getKey().getType().size(op.getAxis()) - grid[0] * grid[1];
    return plan::RelativePositionsOp::create(builder_, op.getLoc(), views_.get_view(op.getRelativeBias()),
                                             grid[0], grid[1], leading);
  }

  void lower(nn::WeighSequencesOp op) {
    const Value input = views_.get_view(op.getInput());
    const Value probe = views_.get_view(op.getProbe());
    call<plan::WeighSequencesOp>(input, probe, views_.get_view(op.getKey()), op.getHeadsAttr(),
                                 op.getScaleAttr());
  }

  void lower(nn::PerformerContextOp op) {
    const Value key = views_.get_view(op.getKey());
    const Value value = views_.get_view(op.getValue());
    const nn::AxisAttr sequence = op.getKey().getType().getAxes()[op.getAxis()];
    call<plan::PerformerContextOp>(key, value, get_projection(op), context_.rows, op.getHeadsAttr(),
                                   op.getKindAttr(), sequence);
  }

  void lower(nn::PerformerReadOp op) {
    const Value query = views_.get_view(op.getQuery());
    const Value state = views_.get_view(op.getContextState());
    call<plan::PerformerReadOp>(query, state, get_projection(op), op.getHeadsAttr(), op.getKindAttr());
  }

  Value get_projection(auto performer) {
    const Type element =
        kernels_.get_projection_element(performer.getProjection().getType(), performer.getKindAttr());
    return views_.param(performer.getProjection(), plan::Role::projection, element);
  }

  void lower(nn::SoftmaxPoolOp op) {
    const Value input = views_.get_view(op.getInput());
    const Value scores = views_.get_view(op.getScores());
    if (get_assignment(op).getState()) {
      call<plan::OnlineSoftmaxPoolOp>(input, scores, views_.get_state_view(op),
                                      context_.indices.at(op.getAxis()));
    } else {
      call<plan::SoftmaxPoolOp>(input, scores);
    }
  }

  OpBuilder& builder_;
  nn::Computation op_;
  const TaskContext& context_;
  ViewBuilder views_;
  const KernelLibrary& kernels_;
};

}  // namespace

void call_kernels(OpBuilder& builder, nn::Computation op, const TaskContext& context, const IRMapping& memory,
                  const KernelLibrary& kernels) {
  KernelCallBuilder(builder, op, context, memory, kernels).run();
}

}  // namespace diecast
