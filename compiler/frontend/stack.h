// Lowers a stack to the nn dialect. After this, no code knows which architecture it is compiling.
#pragma once

#include "compiler/config/document.h"
#include "compiler/dialect/nn/nn.h"

namespace diecast {

// The stack must be schema-validated and have a name.
mlir::OwningOpRef<mlir::ModuleOp> lower_stack(mlir::MLIRContext& context, const Node& stack);

}  // namespace diecast
