// Builds views of the buffers that values are assigned to, for the kernels of one task.
#pragma once

#include <mlir/IR/IRMapping.h>

#include <map>

#include "compiler/dialect/plan/plan.h"

namespace diecast {

// The loops that enclose a kernel in the plan.
struct TaskContext {
  nn::StepOp step;
  mlir::Value rows;  // the task's range, or the chunk loop's current chunk
  std::map<int64_t, mlir::Value>
      indices;             // for the step's sequence axes, and for the axis of an online reduction
  mlir::Value repetition;  // the index of the enclosing repeat, if any
};

// A slice of a tensor.
struct Window {
  llvm::SmallVector<mlir::Value> subscripts;  // one for each token axis; null where that has size 1
  int64_t column, width;
  std::optional<int64_t> across{};
  mlir::StringAttr label{};
};

// The plan.assign of a value that is neither a view nor a parameter.
plan::AssignOp get_assignment(mlir::Value value);

class ViewBuilder {
 public:
  // `memory` maps the buffers of plan.assign ops to those of the program.
  ViewBuilder(mlir::OpBuilder& builder, mlir::Location location, const TaskContext& context,
              const mlir::IRMapping& memory)
      : builder_(builder), location_(location), context_(context), memory_(memory) {}

  // The slice of a value that the task accesses.
  Window get_window(mlir::Value value);
  mlir::Value get_view(mlir::Value value) { return get_view(value, get_window(value)); }
  mlir::Value get_view(mlir::Value value, const Window& window);
  llvm::SmallVector<mlir::Value> get_views(mlir::ValueRange values);
  mlir::Value get_state_view(nn::OnlineReducible reduction);

  // `norm_bias` may be null.
  mlir::Value normed(mlir::Value input, mlir::Value norm_scale, mlir::Value norm_bias, nn::NormAttr kind,
                     mlir::FloatAttr epsilon);
  mlir::Value param(mlir::Value value, plan::Role role, mlir::Type element);

  // The subscript for the full extent of an axis that starts at index `first` of a longer one.
  mlir::Value get_full_range(nn::AxisAttr axis, int64_t first = 0);

 private:
  mlir::Value shifted(mlir::Value subscript, int64_t by);
  Window get_in_input(nn::SliceOp slice, Window window);
  static Window get_in_input(nn::TransposeOp transpose, Window window);
  static Window get_in_input(nn::ReshapeOp reshape, const Window& window);
  mlir::Value view(mlir::Value memory, llvm::ArrayRef<int64_t> axes, bool holds_tile, const Window& window);

  mlir::OpBuilder& builder_;
  mlir::Location location_;
  TaskContext context_;
  const mlir::IRMapping& memory_;
};

}  // namespace diecast
