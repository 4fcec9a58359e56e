#include "compiler/conversion/lifetimes.h"

namespace diecast {

using namespace mlir;

namespace {

bool stays_in(Operation* group, Value result) {
  return llvm::all_of(nn::get_uses(result),
                      [&](const nn::Use& use) { return group->isAncestor(use.user()); });
}

nn::StepOp get_step(Operation* op) { return op->getParentOfType<nn::StepOp>(); }

// The innermost repeat or online reduction around the value, or else the function.
Operation* get_loop(Value value) {
  Operation* parent = value.getParentBlock()->getParentOp();
  const nn::StepOp step = value.getDefiningOp() ? get_step(value.getDefiningOp()) : nn::StepOp();
  return step ? step->getParentOp() : parent;
}

// Whether a task reads tokens that other tasks of the same step write.
bool reads_other_tokens(const nn::Use& use) {
  auto reader = dyn_cast<nn::Computation>(use.user());
  return use.moved || (reader && reader.get_access_pattern().has_halo());
}

}  // namespace

bool stays_in_step(Value result) { return stays_in(get_step(result.getDefiningOp()), result); }

bool stays_in_chunk_loop(Value result) {
  Operation* group = result.getDefiningOp()->getParentOp();
  const bool is_between_chunk_loops = !group->getRegion(0).getOps<nn::ChunkLoopOp>().empty();
  return !is_between_chunk_loops && stays_in(group, result);
}

bool may_update_in_place(OpOperand& operand, OpResult result) {
  if (auto computation = dyn_cast<nn::Computation>(operand.getOwner())) {
    return llvm::is_contained(computation.get_in_place_operands(), &operand);
  }
  auto repeat = dyn_cast<nn::RepeatOp>(operand.getOwner());
  return repeat && &operand == &repeat.getInputsMutable()[result.getResultNumber()];
}

Lifetimes::Lifetimes(func::FuncOp entry) {
  int clock = 0;
  entry.walk<WalkOrder::PreOrder>([&](Operation* op) {
    if (!op->hasTrait<OpTrait::IsTerminator>()) times_[op] = clock++;
  });
}

bool Lifetimes::ends_at(Value old, OpResult result) const {
  // A value defined outside the result's loop is live in the next iteration, and inputs belong to the caller.
  const bool is_input = isa<func::FuncOp>(get_loop(old)) && isa<BlockArgument>(old);
  if (is_input || get_loop(old) != get_loop(result)) return false;

  Operation* writer = result.getOwner();
  return llvm::all_of(nn::get_uses(old), [&](const nn::Use& use) {
    if (use.user() == writer) {
      return nn::look_through_groups(use.operand->get()) == old && may_update_in_place(*use.operand, result);
    }
    const bool could_race = get_step(use.user()) == get_step(writer) && reads_other_tokens(use);
    return get_time(use.user()) < get_time(writer) && !could_race;
  });
}

}  // namespace diecast
