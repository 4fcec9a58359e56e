// The ops' generated code, and the verifiers of those whose types are not inferred.
#include "compiler/dialect/nn/dataflow.h"
#include "compiler/dialect/nn/shapes.h"

namespace diecast::nn {

using namespace mlir;

namespace {

// Helpers for the interface implementations in Ops.td.
Operands get_operands(MutableArrayRef<OpOperand> range) { return Operands(llvm::make_pointer_range(range)); }
Operands get_all_operands(Operation* op) { return get_operands(op->getOpOperands()); }

Operands get_all_operands_except(OpOperand& left_out) {
  Operands operands = get_all_operands(left_out.getOwner());
  llvm::erase(operands, &left_out);
  return operands;
}

// Excludes operands that broadcast along it.
Operands filter_by_axis(int64_t axis, const Operands& operands) {
  return llvm::filter_to_vector(operands, [&](OpOperand* operand) {
    const TensorType type = get_type(operand->get());
    return type.rank() > 1 && !type.getAxes()[axis].is_unit();
  });
}

// The operands that have a row for each query.
Operands get_query_operands(AttentionOp op) {
  Operands operands = get_operands(op.getQueryAnglesMutable());
  operands.push_back(&op.getQueryMutable());
  return operands;
}

Axes drop_unit_token_axes(TensorType type) {
  Axes axes = llvm::filter_to_vector(type.tokens(), [](AxisAttr axis) { return !axis.is_unit(); });
  axes.push_back(type.getAxes().back());
  return axes;
}

LogicalResult verify_yield(Operation* op, TypeRange expected) {
  auto yield = dyn_cast<YieldOp>(op->getRegion(0).front().back());
  if (!yield) return op->emitOpError("expected a body that ends in nn.yield");
  if (have_same_shapes(yield.getValues().getTypes(), expected)) return success();
  return op->emitOpError() << "yields " << yield.getValues().getTypes() << "; expected " << expected;
}

// Whether the step's tasks cover the op's access pattern.
LogicalResult verify_fit(Computation op, StepOp step) {
  const AccessPattern pattern = get_task_access_pattern(op, get_online_axis(step));
  if (!have_same_extents(pattern.domain(), step.getDomain())) {
    return op.emitOpError() << "iterates over " << format_shape(pattern.domain())
                            << "; expected its step's domain " << format_shape(step.getDomain());
  }
  if (pattern.rows() && pattern.rows() != step.getRows())
    return op.emitOpError() << "expected a step with `rows` " << *pattern.rows();
  if (pattern.spans_rows() && !step.getFullSequences())
    return op.emitOpError("expected a step with `full_sequences`");
  if (pattern.across() && pattern.across() != step.getAcross())
    return op.emitOpError() << "expected a step with `across` " << *pattern.across();
  if (step.getFlat() && (pattern.rows() || pattern.across() || pattern.has_halo())) {
    return op.emitOpError("depends on individual token axes; expected a step without `flat`");
  }
  for (const Value operand : op->getOperands()) {
    const Source source = get_source(operand);
    const bool is_from_this_step = step.getRegion().isAncestor(Value(source.value).getParentRegion());
    if (is_from_this_step && (source.moved || pattern.has_halo()))
      return op.emitOpError("reads tokens that other tasks of its step write");
  }
  return success();
}

}  // namespace

void NnDialect::add_ops() {
  addOperations<
#define GET_OP_LIST
#include "NnOps.cpp.inc"
      >();
}

LogicalResult ReshapeOp::verify() {
  const TensorType input = getInput().getType();
  if (input.elements() != getType().elements())
    return emitOpError() << "has " << getType().elements() << " elements; expected its input's "
                         << input.elements();
  if (have_same_extents(drop_unit_token_axes(input), drop_unit_token_axes(getType())) ||
      is_constant(getInput())) {
    return success();
  }
  return emitOpError("may only add or drop token axes of size 1, unless its input depends only on weights");
}

LogicalResult InitializerOp::verifyRegions() {
  auto yield = dyn_cast<YieldOp>(getBody()->back());
  if (getBody()->getNumArguments() == 0 && yield && yield.getValues().size() == 1) return success();
  return emitOpError("expected a body without arguments that yields one tensor");
}

LogicalResult RepeatOp::verifyRegions() {
  const TypeRange carried = getInputs().getTypes();
  const bool takes_tensors = llvm::all_of(getBody()->getArgumentTypes(), llvm::IsaPred<TensorType>);
  if (!takes_tensors || !have_same_shapes(getBody()->getArgumentTypes(), carried) ||
      !have_same_shapes(getResultTypes(), carried)) {
    return emitOpError() << "expected block arguments and results with the shapes of its inputs " << carried;
  }
  return verify_yield(*this, carried);
}

LogicalResult StepOp::verifyRegions() {
  if ((*this)->getParentOfType<StepOp>()) return emitOpError("cannot be within a step");
  const WalkResult walk = getBody()->walk([&](Computation op) { return WalkResult(verify_fit(op, *this)); });
  return walk.wasInterrupted() ? failure() : verify_yield(*this, getResultTypes());
}

LogicalResult ChunkLoopOp::verifyRegions() {
  for (Computation op : getOps<Computation>()) {
    const AccessPattern pattern = op.get_access_pattern();
    if (pattern.rows() && pattern.along(*pattern.rows()) == AccessPattern::Extent::kFull) {
      return op.emitOpError("reads its full sequence, so it cannot be in an nn.chunk_loop");
    }
  }
  return verify_yield(*this, getResultTypes());
}

LogicalResult OnlineReductionOp::verifyRegions() {
  if (failed(verify_yield(*this, getResultTypes()))) return failure();
  if (getResults().size() == 1 && get_reduction(*this) && get_reduction(*this).getAxis() == getAxis())
    return success();
  return emitOpError("must yield exactly one OnlineReducible op along its axis");
}

}  // namespace diecast::nn

#include "NnInterfaces.cpp.inc"
#define GET_OP_CLASSES
#include "NnOps.cpp.inc"
