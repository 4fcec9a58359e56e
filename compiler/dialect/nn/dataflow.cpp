#include "compiler/dialect/nn/dataflow.h"

namespace diecast::nn {

using namespace mlir;

bool is_constant(Value value) {
  // The first operand has the shortest path to an input, if any has one.
  SmallVector<Value> pending = {value};
  DenseSet<Operation*> seen;
  while (!pending.empty()) {
    Operation* op = pending.pop_back_val().getDefiningOp();
    if (!op || op->getNumRegions() > 0) return false;
    if (!seen.insert(op).second) continue;
    for (const mlir::Value operand : llvm::reverse(op->getOperands())) pending.push_back(operand);
  }
  return true;
}

Value look_through_groups(Value value) {
  while (auto group = value.getDefiningOp<Group>()) {
    value = get_yielded_values(group)[cast<OpResult>(value).getResultNumber()];
  }
  return value;
}

Source get_source(Value value) {
  Source source{look_through_groups(value)};
  while (auto view = source.value.getDefiningOp<View>()) {
    source.value = look_through_groups(view.getInput());
    source.moved |= view.moves_tokens();
  }
  return source;
}

SmallVector<Use> get_uses(Value value) {
  SmallVector<Use> uses;
  for (OpOperand& operand : value.getUses()) {
    Operation* user = operand.getOwner();
    if (auto view = dyn_cast<View>(user)) {
      for (const Use use : get_uses(view->getResult(0)))
        uses.push_back({use.operand, use.moved || view.moves_tokens()});
    } else if (isa<YieldOp>(user) && isa<Group>(user->getParentOp())) {
      uses.append(get_uses(user->getParentOp()->getResult(operand.getOperandNumber())));
    } else {
      uses.push_back({&operand, false});
    }
  }
  return uses;
}

std::optional<int> get_online_axis(Operation* op) {
  auto online_reduction = op->getParentOfType<OnlineReductionOp>();
  if (!online_reduction) return std::nullopt;
  return static_cast<int>(online_reduction.getAxis());
}

OnlineReducible get_reduction(OnlineReductionOp online_reduction) {
  return look_through_groups(online_reduction.getResults().front()).getDefiningOp<OnlineReducible>();
}

}  // namespace diecast::nn
