// The pattern driver of the transforms.
#pragma once

#include <mlir/IR/PatternMatch.h>

namespace diecast {

enum class Direction { kTopDown, kBottomUp };

// Applies the patterns to a fixed point, and erases dead ops.
mlir::LogicalResult rewrite(mlir::Operation* root, mlir::RewritePatternSet patterns,
                            Direction direction = Direction::kTopDown);

// Replaces `op` with the `producer` that it was fused into. The producer takes its result type, and moves to
// its position, where the operands that it gained are defined.
void replace_with_producer(mlir::Operation* op, mlir::Operation* producer, mlir::PatternRewriter& rewriter);

}  // namespace diecast
