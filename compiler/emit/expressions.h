// The C++ text for a plan's values and attributes.
#pragma once

#include <string>

#include "compiler/dialect/plan/plan.h"

namespace diecast {

class Expressions {
 public:
  // `member` is the access operator for the weights struct: "." or "->".
  explicit Expressions(std::string member) : member_(std::move(member)) {}

  // Binds these values to the expression `text`.
  void bind(mlir::Value value, const std::string& text) { values_[value] = text; }
  void bind(nn::AxisAttr axis, const std::string& text) { sizes_[axis] = text; }
  // The weights of the block that a loop's index selects.
  void bind_weights(mlir::Value index, const std::string& text) { weights_[index] = text; }

  bool is_bound(nn::AxisAttr axis) const { return sizes_.contains(axis); }

  std::string print(mlir::Value value) const;
  std::string print(mlir::Attribute attribute) const;
  std::vector<std::string> print_sizes(llvm::ArrayRef<nn::AxisAttr> axes) const;
  std::string print_size(llvm::ArrayRef<nn::AxisAttr> axes) const;

 private:
  std::string print_param(plan::ParamOp param) const;
  std::string print_view(plan::ViewOp view) const;

  std::string member_;
  llvm::DenseMap<mlir::Value, std::string> values_, weights_;
  llvm::DenseMap<nn::AxisAttr, std::string> sizes_;
};

// An initializer is named "head", or "blocks.qkv" within a repeat. These return "blocks" and "qkv".
inline llvm::StringRef get_group(plan::ParamOp param) { return param.getInitializer().split('.').first; }
inline llvm::StringRef get_member(plan::ParamOp param) {
  return param.getRepetition() ? param.getInitializer().split('.').second : param.getInitializer();
}

}  // namespace diecast
