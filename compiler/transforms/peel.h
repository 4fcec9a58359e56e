// Loop peeling: moves one block out of a repeat, so that a pass can rewrite that block separately.
#pragma once

#include <mlir/IR/PatternMatch.h>

#include "compiler/dialect/nn/nn.h"

namespace diecast {

// The repeat must have at least two blocks. `reason` becomes a comment in the generated code.
void peel_first_block(nn::RepeatOp repeat, const std::string& reason, mlir::RewriterBase& rewriter);
void peel_last_block(nn::RepeatOp repeat, const std::string& reason, mlir::RewriterBase& rewriter);

}  // namespace diecast
