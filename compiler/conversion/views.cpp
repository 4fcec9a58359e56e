#include "compiler/conversion/views.h"

#include "compiler/conversion/memory_shape.h"
#include "compiler/dialect/nn/dataflow.h"
#include "compiler/dialect/nn/labels.h"

namespace diecast {

using namespace mlir;

plan::AssignOp get_assignment(Value value) {
  for (Operation* user : nn::look_through_groups(value).getUsers()) {
    if (auto assignment = dyn_cast<plan::AssignOp>(user)) return assignment;
  }
  return {};
}

Window ViewBuilder::get_window(Value value) {
  nn::StepOp step = context_.step;
  const nn::TensorType type = nn::get_type(value);
  // A back end may pad a value's rows.
  plan::AssignOp assignment = get_assignment(value);
  Window window{SmallVector<Value>(type.tokens().size()), 0,
                (assignment ? assignment.getMemory().getType() : type).width()};
  for (int64_t axis = 0; axis < std::ssize(type.tokens()); ++axis) {
    const nn::AxisAttr extent = type.getAxes()[axis];
    if (extent.is_unit()) continue;
    if (axis == step.getAcross()) window.across = axis;
    const bool is_along_rows = axis == step.getRows();
    if (step.getFlat() || (is_along_rows && nn::have_same_extents(extent, step.getDomain()[axis]))) {
      window.subscripts[axis] = context_.rows;
    } else if (is_along_rows || axis == step.getAcross()) {
      window.subscripts[axis] = get_full_range(extent);
    } else {
      window.subscripts[axis] = context_.indices.at(axis);
    }
  }
  return window;
}

Value ViewBuilder::get_view(Value value, const Window& window) {
  if (auto slice = value.getDefiningOp<nn::SliceOp>())
    return get_view(slice.getInput(), get_in_input(slice, window));
  if (auto reshape = value.getDefiningOp<nn::ReshapeOp>())
    return get_view(reshape.getInput(), get_in_input(reshape, window));
  if (auto transpose = value.getDefiningOp<nn::TransposeOp>())
    return get_view(transpose.getInput(), get_in_input(transpose, window));
  if (value.getDefiningOp<nn::ParamOp>()) {
    const Value table = param(value, plan::Role::table, builder_.getF32Type());
    return view(table, get_stored_axes(nn::get_type(value)), /*holds_tile=*/false, window);
  }
  plan::AssignOp assignment = get_assignment(value);
  return view(memory_.lookup(assignment.getMemory()), assignment.getAxes(), assignment.getHoldsTile(),
              window);
}

SmallVector<Value> ViewBuilder::get_views(ValueRange values) {
  return llvm::map_to_vector(values, [&](Value value) { return get_view(value); });
}

Value ViewBuilder::get_state_view(nn::OnlineReducible reduction) {
  plan::AssignOp assignment = get_assignment(reduction.result());
  Window window = get_window(reduction.result());
  window.width = assignment.getState().getType().width();
  return view(memory_.lookup(assignment.getState()), assignment.getAxes(), /*holds_tile=*/false, window);
}

Value ViewBuilder::normed(Value input, Value norm_scale, Value norm_bias, nn::NormAttr kind,
                          FloatAttr epsilon) {
  const Value rows = get_view(input);
  const Value scale_row = get_view(norm_scale);
  const Value bias_row = norm_bias ? get_view(norm_bias) : Value();
  return plan::NormedOp::create(builder_, location_, rows, scale_row, bias_row, kind, epsilon);
}

Value ViewBuilder::param(Value value, plan::Role role, Type element) {
  auto source = value.getDefiningOp<nn::ParamOp>();
  const nn::TensorType shape =
      role == plan::Role::table ? get_memory_type(source.getType()) : source.getType();
  const Value repetition = isa<nn::RepeatOp>(source->getParentOp()) ? context_.repetition : Value();
  return plan::ParamOp::create(builder_, location_, shape.with_element(element), source.getInitializer(),
                               role, repetition,
                               /*cache_offset=*/IntegerAttr());
}

Value ViewBuilder::get_full_range(nn::AxisAttr axis, int64_t first) {
  return shifted(axis.is_unit() ? Value() : plan::FullRangeOp::create(builder_, location_, axis), first);
}

Value ViewBuilder::shifted(Value subscript, int64_t by) {
  if (!subscript) return plan::IndexOp::create(builder_, location_, by);
  return by == 0 ? subscript : plan::OffsetOp::create(builder_, location_, subscript, by);
}

Window ViewBuilder::get_in_input(nn::SliceOp slice, Window window) {
  if (slice.moves_tokens()) {
    Value& subscript = window.subscripts[slice.getAxis()];
    subscript = shifted(subscript, slice.getFirst());
  } else {
    window.column += slice.getFirst();
    window.label = builder_.getStringAttr(nn::get_label(slice));
  }
  return window;
}

Window ViewBuilder::get_in_input(nn::TransposeOp transpose, Window window) {
  const int64_t first = transpose.getFirst(), second = transpose.getSecond();
  std::swap(window.subscripts[first], window.subscripts[second]);
  if (window.across == first || window.across == second) window.across = first + second - *window.across;
  return window;
}

// Both shapes have the same axes, apart from those of size 1.
Window ViewBuilder::get_in_input(nn::ReshapeOp reshape, const Window& window) {
  const nn::TensorType input = reshape.getInput().getType();
  Window source{SmallVector<Value>(input.tokens().size()), window.column, window.width, std::nullopt,
                window.label};
  for (const auto [from, to] : llvm::zip_equal(get_stored_axes(reshape.getType()), get_stored_axes(input))) {
    source.subscripts[to] = window.subscripts[from];
    if (from == window.across) source.across = to;
  }
  return source;
}

Value ViewBuilder::view(Value memory, ArrayRef<int64_t> axes, bool holds_tile, const Window& window) {
  SmallVector<Value> subscripts;
  IntegerAttr across;
  for (const int64_t axis : axes) {
    if (axis == window.across) across = builder_.getI64IntegerAttr(std::ssize(subscripts));
    subscripts.push_back(holds_tile ? plan::LocalOp::create(builder_, location_, context_.rows)
                                    : window.subscripts[axis]);
  }
  const bool flat = context_.step.getFlat() && subscripts.size() > 1;
  if (flat) subscripts = {context_.rows};
  return plan::ViewOp::create(builder_, location_, memory, subscripts, window.column, window.width, across,
                              flat, window.label);
}

}  // namespace diecast
