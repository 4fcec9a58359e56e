#include "compiler/conversion/passes.h"
#include "compiler/conversion/purposes.h"
#include "compiler/conversion/regions.h"

namespace diecast {

#define GEN_PASS_DEF_FORMSTEPS
#include "ConversionPasses.h.inc"

namespace {

using namespace mlir;

// Rejects ops without a valid access pattern before they are grouped.
LogicalResult verify_ops_are_schedulable(func::FuncOp entry) {
  const WalkResult walk = entry.getBody().walk([](Operation* op) {
    if (isa<nn::Computation, nn::View, nn::ParamOp, nn::RepeatOp>(op) ||
        op->hasTrait<OpTrait::IsTerminator>()) {
      return WalkResult::advance();
    }
    return WalkResult(op->emitOpError("has no access pattern; run hoist-weights first"));
  });
  return failure(walk.wasInterrupted());
}

class StepFormer {
 public:
  StepFormer(func::FuncOp entry, const KernelLibrary& kernels)
      : context_(entry.getContext()), purposes_(entry), kernels_(kernels) {}

  // The block's parameters stay before its steps.
  void regroup(Block& block, const Schedule& schedule) const {
    Operation* terminator = block.getTerminator();
    append(block, schedule);
    move_with_views(terminator, block);
  }

 private:
  void append(Block& block, const Schedule& schedule) const {
    OpBuilder builder(context_);
    builder.setInsertionPointToEnd(&block);
    for (const auto& item : schedule) {
      if (const auto* step = std::get_if<Step>(&item)) {
        make_step(builder, *step, purposes_.of(*step), kernels_);
        continue;
      }
      const Loop& loop = std::get<Loop>(item);
      if (auto repeat = dyn_cast<nn::RepeatOp>(loop.op)) {
        move_with_views(repeat, block);
        regroup(*repeat.getBody(), loop.body);
      } else {
        Region body;
        append(body.emplaceBlock(), loop.body);
        make_online_reduction(builder, cast<nn::OnlineReducible>(loop.op), body);
      }
    }
  }

  MLIRContext* context_;
  PurposeBuilder purposes_;
  const KernelLibrary& kernels_;
};

struct FormSteps : impl::FormStepsBase<FormSteps> {
  void runOnOperation() override {
    const KernelLibrary* const kernels = get_kernels(getOperation());
    if (!kernels) return signalPassFailure();
    for (func::FuncOp entry : getOperation().getOps<func::FuncOp>()) {
      if (failed(verify_ops_are_schedulable(entry))) return signalPassFailure();
      const Schedule schedule = group(entry.front(), *kernels);
      unshare_views(entry);
      StepFormer(entry, *kernels).regroup(entry.front(), schedule);
    }
  }
};

}  // namespace

}  // namespace diecast
