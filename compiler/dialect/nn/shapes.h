// Adapts an op's infer_type() to MLIR's InferTypeOpInterface.
#pragma once

#include "compiler/dialect/nn/nn.h"

namespace diecast::nn {

// Appends the type to `types`, or emits its error at `location`.
mlir::LogicalResult append_inferred_type(llvm::StringRef op_name, std::optional<mlir::Location> location,
                                         const InferredType& type, llvm::SmallVectorImpl<mlir::Type>& types);

}  // namespace diecast::nn
