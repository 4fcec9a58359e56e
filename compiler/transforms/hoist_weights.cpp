#include <mlir/IR/IRMapping.h>

#include "compiler/dialect/nn/labels.h"
#include "compiler/dialect/nn/tensor_specs.h"
#include "compiler/support/identifier.h"
#include "compiler/transforms/passes.h"

namespace diecast {

#define GEN_PASS_DEF_HOISTWEIGHTS
#include "TransformPasses.h.inc"

namespace {

using namespace mlir;

Value copy_with_sources(Value value, OpBuilder& builder, IRMapping& copies) {
  if (!copies.contains(value)) {
    for (const Value operand : value.getDefiningOp()->getOperands())
      copy_with_sources(operand, builder, copies);
    builder.clone(*value.getDefiningOp(), copies);
  }
  return copies.lookup(value);
}

// An initializer's name is the parameter's path in the generated struct: `head`, or `blocks.qkv`.
class Hoister {
 public:
  explicit Hoister(func::FuncOp entry) : entry_(entry), top_names_({entry.getName().str()}) {}

  void run() {
    SmallVector<Operation*> constants;
    DenseSet<Operation*> is_constant;
    entry_.walk([&](Operation* op) {
      const bool from_weights =
          llvm::all_of(op->getOperands(), [&](Value v) { return is_constant.contains(v.getDefiningOp()); });
      if (!from_weights || op->getNumResults() != 1 || op->getNumRegions() > 0 || isa<nn::ParamOp>(op))
        return;
      is_constant.insert(op);
      constants.push_back(op);
    });
    // In order of first use, so that a run reads the packed weights sequentially.
    DenseMap<Operation*, Value> params;
    entry_.walk([&](Operation* user) {
      for (OpOperand& operand : user->getOpOperands()) {
        Operation* source = operand.get().getDefiningOp();
        if (is_constant.contains(user) || !is_constant.contains(source)) continue;
        if (!params.contains(source)) params[source] = hoist(source);
        operand.set(params[source]);
      }
    });
    for (Operation* op : llvm::reverse(constants)) op->erase();
  }

 private:
  Value hoist(Operation* op) {
    OpBuilder builder(entry_);
    auto initializer =
        nn::InitializerOp::create(builder, op->getLoc(), choose_name(op), IntegerAttr(), IntegerAttr());
    if (auto repeat = op->getParentOfType<nn::RepeatOp>()) {
      initializer.setFirst(repeat.getFirst());
      initializer.setCount(repeat.getCount());
    }
    builder.createBlock(&initializer.getRegion());
    IRMapping copies;
    const Value result = copy_with_sources(op->getResult(0), builder, copies);
    nn::YieldOp::create(builder, op->getLoc(), result);
    builder.setInsertionPoint(op);
    return nn::ParamOp::create(builder, op->getLoc(), result.getType(), initializer.getSymName());
  }

  std::string choose_name(Operation* op) {
    auto repeat = op->getParentOfType<nn::RepeatOp>();
    if (!repeat) return top_names_.make_unique_name(nn::get_label(op));
    auto& [name, members] = groups_[repeat];
    if (name.empty()) name = top_names_.make_unique_name(nn::get_label(repeat));
    return name + "." + members.make_unique_name(nn::get_label(op));
  }

  func::FuncOp entry_;
  Names top_names_;
  std::map<Operation*, std::pair<std::string, Names>> groups_;
};

struct HoistWeights : impl::HoistWeightsBase<HoistWeights> {
  void runOnOperation() override { Hoister(nn::get_entry(getOperation())).run(); }
};

}  // namespace

}  // namespace diecast
