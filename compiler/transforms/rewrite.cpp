#include "compiler/transforms/rewrite.h"

#include <mlir/Transforms/GreedyPatternRewriteDriver.h>

namespace diecast {

mlir::LogicalResult rewrite(mlir::Operation* root, mlir::RewritePatternSet patterns, Direction direction) {
  mlir::GreedyRewriteConfig config;
  config.setUseTopDownTraversal(direction == Direction::kTopDown);
  config.setRegionSimplificationLevel(mlir::GreedySimplifyRegionLevel::Disabled);
  config.setMaxIterations(mlir::GreedyRewriteConfig::kNoLimit);
  return mlir::applyPatternsGreedily(root, std::move(patterns), config);
}

void replace_with_producer(mlir::Operation* op, mlir::Operation* producer, mlir::PatternRewriter& rewriter) {
  rewriter.modifyOpInPlace(producer, [&] { producer->getResult(0).setType(op->getResult(0).getType()); });
  rewriter.moveOpBefore(producer, op);
  rewriter.replaceOp(op, producer);
}

}  // namespace diecast
