// A model's inputs and outputs, as callers see them.
#pragma once

#include <string>
#include <vector>

#include "compiler/dialect/nn/nn.h"

namespace diecast::nn {

struct TensorSpec {
  std::string name;
  TensorType shape;
  int64_t limit = 0;  // the exclusive upper bound of the values, for an index input
};

struct Interface {
  // Each list holds TensorSpecAttrs.
  Interface(llvm::ArrayRef<mlir::Attribute> input_specs, llvm::ArrayRef<mlir::Attribute> output_specs);

  std::vector<TensorSpec> inputs, outputs;
  Axes dynamic_dims;  // the dynamic dimensions, in order of first appearance in the inputs
};

mlir::func::FuncOp get_entry(mlir::ModuleOp model);

// The attribute of an argument or a result of the entry function.
mlir::DictionaryAttr make_spec_attributes(const TensorSpec& spec);
llvm::SmallVector<mlir::Attribute> input_specs(mlir::func::FuncOp entry);
llvm::SmallVector<mlir::Attribute> output_specs(mlir::func::FuncOp entry);

inline Interface get_interface(mlir::func::FuncOp entry) { return {input_specs(entry), output_specs(entry)}; }

}  // namespace diecast::nn
