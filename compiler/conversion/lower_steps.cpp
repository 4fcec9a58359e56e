#include <fmt/format.h>
#include <llvm/ADT/TypeSwitch.h>

#include "compiler/conversion/kernel_calls.h"
#include "compiler/conversion/passes.h"
#include "compiler/dialect/nn/dataflow.h"
#include "compiler/dialect/nn/labels.h"

namespace diecast {

#define GEN_PASS_DEF_LOWERSTEPS
#include "ConversionPasses.h.inc"

namespace {

using namespace mlir;

// The FLOPs of the GEMMs in one execution of the step.
double get_flops(nn::StepOp step) {
  double flops = 0;
  step.walk([&](nn::Computation op) { flops += 2 * static_cast<double>(op.get_multiply_adds()); });
  for (int axis = 0; axis < std::ssize(step.getDomain()); ++axis) {
    if (axis != nn::get_online_axis(step)) flops *= static_cast<double>(step.getDomain()[axis].getSize());
  }
  return flops;
}

// Builds a plan.program before the function, region by region.
class Lowering {
 public:
  Lowering(func::FuncOp entry, const KernelLibrary& kernels)
      : entry_(entry), kernels_(kernels), builder_(entry) {}

  void run() {
    auto program = plan::ProgramOp::create(builder_, entry_.getLoc(), entry_.getName(),
                                           builder_.getArrayAttr(nn::input_specs(entry_)),
                                           builder_.getArrayAttr(nn::output_specs(entry_)));
    Block* body = builder_.createBlock(&program.getRegion());
    auto specs = llvm::to_vector(entry_.getOps<plan::ArgumentOp>());
    llvm::sort(specs, [](plan::ArgumentOp a, plan::ArgumentOp b) { return a.getNumber() < b.getNumber(); });
    for (plan::ArgumentOp spec : specs)
      memory_.map(spec.getResult(), body->addArgument(spec.getType(), spec.getLoc()));
    lower(entry_.front(), {});
  }

 private:
  // Views, parameters and buffer assignments are resolved by the kernels that use them.
  void lower(Block& block, const TaskContext& context) {
    for (Operation& op : block) {
      llvm::TypeSwitch<Operation*>(&op)
          .Case([&](plan::BufferOp buffer) { builder_.clone(*buffer, memory_); })
          .Case([&](nn::Computation computation) {
            call_kernels(builder_, computation, context, memory_, kernels_);
          })
          .Case<nn::RepeatOp, nn::OnlineReductionOp, nn::StepOp, nn::ChunkLoopOp>([&](auto typed) {
            const OpBuilder::InsertionGuard guard(builder_);
            lower(*typed.getBody(), open(typed, context));
          });
    }
  }

  // Each open() creates the plan op, moves the builder into its body, and returns the context of that body.
  TaskContext open(nn::RepeatOp repeat, TaskContext context) {
    const std::string remark =
        fmt::format("Blocks {} to {}. {}", repeat.getFirst(), repeat.getFirst() + repeat.getCount() - 1,
                    nn::get_purpose(repeat).part);
    const nn::AxisAttr blocks = nn::get_fixed_axis(repeat.getContext(), repeat.getCount(), "block_count");
    context.repetition = open_loop(repeat.getLoc(), StringRef(remark).rtrim(), blocks);
    return context;
  }

  TaskContext open(nn::OnlineReductionOp online_reduction, TaskContext context) {
    const nn::AxisAttr axis = nn::get_reduction(online_reduction).get_reduced_extent();
    context.indices[online_reduction.getAxis()] = open_loop(
        online_reduction.getLoc(),
        "An online reduction: it consumes one index at a time, so its input is never materialized.", axis);
    return context;
  }

  Value open_loop(Location location, StringRef remark, nn::AxisAttr axis) {
    auto loop = plan::LoopOp::create(builder_, location, remark, axis);
    builder_.createBlock(&loop.getRegion(), {}, builder_.getIndexType(), location);
    return loop.index();
  }

  TaskContext open(nn::StepOp step, TaskContext context) {
    SmallVector<int64_t> sequence_axes;
    nn::Axes sequences, rows;
    for (int64_t axis = 0; axis < std::ssize(step.getDomain()); ++axis) {
      const nn::AxisAttr extent = step.getDomain()[axis];
      if (extent.is_unit() || axis == step.getAcross() || axis == nn::get_online_axis(step)) continue;
      if (step.getFlat() || axis == step.getRows()) {
        rows.push_back(extent);
      } else {
        sequences.push_back(extent);
        sequence_axes.push_back(axis);
      }
    }
    auto lowered = plan::StepOp::create(builder_, step.getLoc(), step.getPurpose(), sequences, rows,
                                        step.getFullSequences() ? 0 : step.getTile(), step.getMaxPartitions(),
                                        step.getTemporary(), get_flops(step));
    set_launch_shape(step, lowered);
    Block* body = builder_.createBlock(&lowered.getRegion());
    context.step = step;
    context.rows = body->addArgument(builder_.getType<plan::RangeType>(), step.getLoc());
    for (const int64_t axis : sequence_axes)
      context.indices[axis] = body->addArgument(builder_.getIndexType(), step.getLoc());
    return context;
  }

  // Fused ops share the default shape.
  void set_launch_shape(nn::StepOp step, plan::StepOp lowered) const {
    const auto ops = step.getOps<nn::Computation>();
    if (!llvm::hasSingleElement(ops) || !step.getOps<nn::ChunkLoopOp>().empty()) return;
    const LaunchShape shape = kernels_.get_requirements(*ops.begin(), step.getTile()).launch_shape;
    lowered.setTemporary(std::max(step.getTemporary(), shape.temporary));
    lowered.setThreads(shape.threads);
    lowered.setWarpRows(shape.warp_rows);
    lowered.setPhases(shape.phases);
    lowered.setWorkspaceBytes(shape.workspace_bytes);
  }

  TaskContext open(nn::ChunkLoopOp chunk_loop, TaskContext context) {
    auto lowered =
        plan::ChunkLoopOp::create(builder_, chunk_loop.getLoc(), context.rows, context.step.getTile());
    builder_.createBlock(&lowered.getRegion(), {}, context.rows.getType(), chunk_loop.getLoc());
    context.rows = lowered.chunk();
    return context;
  }

  func::FuncOp entry_;
  const KernelLibrary& kernels_;
  OpBuilder builder_;
  IRMapping memory_;
};

struct LowerSteps : impl::LowerStepsBase<LowerSteps> {
  void runOnOperation() override {
    const KernelLibrary* const kernels = get_kernels(getOperation());
    if (!kernels) return signalPassFailure();
    func::FuncOp entry = nn::get_entry(getOperation());
    const WalkResult walk = entry.walk([](nn::Computation op) {
      if (get_assignment(op.result())) return WalkResult::advance();
      return WalkResult(op.emitOpError("has no plan.assign; run assign-storage first"));
    });
    if (walk.wasInterrupted()) return signalPassFailure();
    Lowering(entry, *kernels).run();
    entry.erase();
  }
};

}  // namespace

}  // namespace diecast
