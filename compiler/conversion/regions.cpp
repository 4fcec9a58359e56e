#include "compiler/conversion/regions.h"

namespace diecast {

using namespace mlir;

namespace {

// Creates a Group and moves the ops of `body` into it. `arguments` follow the result types in its builder.
template <class Group, class... Argument>
Group make_group(OpBuilder& builder, Location location, Region& body, Argument... arguments) {
  const auto is_outside = [&](OpOperand& use) { return !body.findAncestorOpInRegion(*use.getOwner()); };
  SmallVector<Value> live_outs;
  for (Operation& op : body.front()) {
    for (const Value result : op.getResults()) {
      if (llvm::any_of(result.getUses(), is_outside)) live_outs.push_back(result);
    }
  }
  auto group = Group::create(builder, location, ValueRange(live_outs).getTypes(), arguments...);
  for (auto [inner, outer] : llvm::zip(live_outs, group.getResults()))
    inner.replaceUsesWithIf(outer, is_outside);
  group.getRegion().takeBody(body);
  const OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(group.getBody());
  nn::YieldOp::create(builder, location, live_outs);
  return group;
}

IntegerAttr make_optional_attribute(Builder& builder, std::optional<int> value) {
  return value ? builder.getI64IntegerAttr(*value) : IntegerAttr();
}

void copy_views_before(Operation* user) {
  for (OpOperand& operand : user->getOpOperands()) {
    const auto view = operand.get().getDefiningOp<nn::View>();
    if (!view) continue;
    Operation* copy = OpBuilder(user).clone(*view);
    operand.set(copy->getResult(0));
    copy_views_before(copy);
  }
}

}  // namespace

void unshare_views(Operation* root) {
  SmallVector<Operation*> views, users;
  root->walk([&](Operation* op) { (isa<nn::View>(op) ? views : users).push_back(op); });
  for (Operation* user : users) copy_views_before(user);
  for (Operation* view : llvm::reverse(views)) view->erase();
}

void move_with_views(Operation* op, Block& block) {
  for (const Value operand : op->getOperands()) {
    if (const auto view = operand.getDefiningOp<nn::View>()) move_with_views(view, block);
  }
  op->moveBefore(&block, block.end());
}

nn::StepOp make_step(OpBuilder& builder, const Step& step, StringRef purpose, const KernelLibrary& kernels) {
  std::size_t temporary = 0;
  for (const nn::Computation op : step.ops)
    temporary = std::max(temporary, kernels.get_requirements(op, step.tile).temporary);
  const int64_t max_partitions =
      step.is_fusion_barrier ? kernels.get_requirements(step.ops.front(), step.tile).max_partitions : 1;

  Region body;
  Block& block = body.emplaceBlock();
  for (const ChunkLoop& chunk_loop : step.chunk_loops) {
    Region chunk;
    Block& destination = chunk_loop.chunked ? chunk.emplaceBlock() : block;
    for (const nn::Computation op : chunk_loop.ops) move_with_views(op, destination);
    if (!chunk_loop.chunked) continue;
    OpBuilder at_end(builder.getContext());
    at_end.setInsertionPointToEnd(&block);
    make_group<nn::ChunkLoopOp>(at_end, chunk_loop.ops.back()->getLoc(), chunk);
  }
  return make_group<nn::StepOp>(builder, step.ops.back()->getLoc(), body, purpose, ArrayRef(step.domain),
                                make_optional_attribute(builder, step.rows),
                                make_optional_attribute(builder, step.across), step.flat, step.full_sequences,
                                step.tile, max_partitions, static_cast<int64_t>(temporary));
}

nn::OnlineReductionOp make_online_reduction(OpBuilder& builder, nn::OnlineReducible reduction, Region& body) {
  return make_group<nn::OnlineReductionOp>(builder, reduction.getLoc(), body, reduction.getAxis());
}

}  // namespace diecast
