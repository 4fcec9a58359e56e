#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/ADT/TypeSwitch.h>

#include <deque>

#include "compiler/conversion/lifetimes.h"
#include "compiler/conversion/memory_shape.h"
#include "compiler/conversion/passes.h"
#include "compiler/conversion/regions.h"
#include "compiler/dialect/nn/labels.h"

namespace diecast {

#define GEN_PASS_DEF_ASSIGNSTORAGE
#include "ConversionPasses.h.inc"

namespace {

using namespace mlir;

// A buffer that holds one value at a time. plan.assign documents the members.
struct Storage {
  Value memory;
  SmallVector<int64_t> axes;
  bool holds_tile = false;
  Value current_value = {};  // the value that it holds at the current op
};

// An operand of a repeat, a yield or a return that has to be copied to the buffer where that op expects it.
struct Copy {
  OpOperand* operand;
  Storage* destination;
  std::string purpose;
};

// Visits the ops in execution order. Copies and plan.assign ops are inserted at the end, since they would
// count as uses and prevent buffer reuse.
class StorageAssigner {
 public:
  StorageAssigner(func::FuncOp entry, const KernelLibrary& kernels)
      : entry_(entry), kernels_(kernels), lifetimes_(entry) {}

  void run() {
    OpBuilder builder = OpBuilder::atBlockBegin(&entry_.front());
    int64_t specs = 0;
    const auto create_argument = [&](Value value) {
      const nn::TensorType shape = nn::get_type(value);
      return track(plan::ArgumentOp::create(builder, entry_.getLoc(), get_memory_type(shape), specs++),
                   get_stored_axes(shape));
    };
    for (const Value input : entry_.getArguments()) assign_value(input, create_argument(input));
    SmallVector<Storage*> outputs;
    for (const Value result : nn::get_yielded_values(entry_)) {
      outputs.push_back(create_argument(result));
      destinations_.try_emplace(nn::look_through_groups(result), outputs.back());
    }
    for (const Value result : nn::get_yielded_values(entry_))
      propagate_destination(nn::look_through_groups(result));

    assign(entry_.front());
    for (auto [result, output] : llvm::zip(entry_.front().getTerminator()->getOpOperands(), outputs)) {
      require_in(result, output, "Copy to an output");
    }
    relabel_shared_buffers();
    for (const Copy& copy : copies_) insert(copy);
    for (const auto& [value, storage] : assignments_) record(value, *storage);
  }

 private:
  // A value that is updated in place until it becomes an output is assigned to that output from the start.
  void propagate_destination(Value value) {
    auto op = value.getDefiningOp<nn::Computation>();
    if (!op) return;
    for (OpOperand* operand : op.get_in_place_operands()) {
      const Value old = nn::look_through_groups(operand->get());
      const bool fits =
          old.getDefiningOp<nn::Computation>() &&
          nn::have_same_shapes(kernels_.get_stored_type(old), kernels_.get_stored_type(value)) &&
          kernels_.get_stored_type(old).getElement().isF32();
      if (!fits || !lifetimes_.ends_at(old, cast<OpResult>(value)) || destinations_.contains(old)) continue;
      Storage* const output = destinations_.lookup(value);
      destinations_[old] = output;
      return propagate_destination(old);
    }
  }

  void assign(Block& block) {
    for (Operation& op : block) {
      llvm::TypeSwitch<Operation*>(&op).Case<nn::StepOp, nn::RepeatOp, nn::OnlineReductionOp>(
          [&](auto typed) { assign(typed); });
    }
  }

  void assign(nn::StepOp step) {
    OpBuilder before(step);
    step.walk([&](nn::Computation op) {
      if (assignments_.contains(op.result()) || belongs_in_scratch(op.result())) return;
      assign_value(op.result(),
                   choose_workspace_storage(before, cast<OpResult>(op.result()), nn::get_label(op)));
    });
    assign_scratch(step);
  }

  // A buffer is declared before the ops that see the same rows as its producer.
  void assign_scratch(nn::StepOp step) {
    OpBuilder builder = OpBuilder::atBlockBegin(step.getBody());
    for (Operation& op : *step.getBody()) {
      if (auto computation = dyn_cast<nn::Computation>(op)) {
        assign_in_scratch(builder, computation, /*holds_tile=*/!step.getFullSequences());
      }
      auto chunk_loop = dyn_cast<nn::ChunkLoopOp>(op);
      if (!chunk_loop) continue;
      OpBuilder before(chunk_loop);
      OpBuilder within = OpBuilder::atBlockBegin(chunk_loop.getBody());
      for (nn::Computation inner : chunk_loop.getOps<nn::Computation>()) {
        const bool stays = stays_in_chunk_loop(inner.result());
        assign_in_scratch(stays ? within : before, inner, /*holds_tile=*/stays);
      }
      builder.setInsertionPointAfter(chunk_loop);
    }
  }

  // Every iteration updates the same buffer.
  void assign(nn::RepeatOp repeat) {
    OpBuilder before(repeat);
    SmallVector<Storage*> carried;
    for (const OpResult result : repeat.getResults())
      carried.push_back(choose_workspace_storage(before, result, "carried"));
    for (auto [input, argument, next, storage] :
         llvm::zip_equal(repeat.getInputsMutable(), repeat.getBody()->getArguments(),
                         nn::get_yielded_values(repeat), carried)) {
      require_in(input, storage, "Copy to the loop-carried buffer");
      assign_value(argument, storage);
      if (repeat.getRegion().isAncestor(next.getParentRegion()))
        destinations_[nn::look_through_groups(next)] = storage;
    }
    assign(*repeat.getBody());
    require_yields_in(repeat, carried);
    for (const auto [result, storage] : llvm::zip_equal(repeat.getResults(), carried))
      assign_value(result, storage);
  }

  // Copies yielded values into the loop-carried buffers.
  void require_yields_in(nn::RepeatOp repeat, ArrayRef<Storage*> carried) {
    const MutableArrayRef<OpOperand> yielded = repeat.getBody()->getTerminator()->getOpOperands();
    // A tensor in a buffer that another copy will overwrite is first moved to a temporary.
    OpBuilder before(repeat);
    for (auto [next, storage] : llvm::zip_equal(yielded, carried)) {
      const Storage* current = assignments_.lookup(nn::get_source(next.get()).value);
      if (current == storage || !llvm::is_contained(carried, current)) continue;
      Storage* temporary =
          allocate(before, "next_carried", nn::get_type(next.get()), nn::get_online_axis(repeat));
      require_in(next, temporary, "Copy a loop-carried tensor to a temporary");
    }
    for (auto [next, storage] : llvm::zip_equal(yielded, carried))
      require_in(next, storage, "Copy for the next block");
  }

  void assign(nn::OnlineReductionOp online_reduction) {
    OpBuilder before(online_reduction);
    nn::OnlineReducible reduction = nn::get_reduction(online_reduction);
    // The accumulator is live across iterations, so it cannot reuse a buffer that the loop reads.
    Storage* sum = destinations_.lookup(reduction.result());
    if (!sum || sum->current_value)
      sum = allocate(before, nn::get_label(reduction), nn::get_type(reduction.result()));
    assign_value(reduction.result(), sum);
    reduction_states_[reduction.result()] =
        allocate(before, "pool_state",
                 nn::get_type(reduction.result()).with_width(reduction.get_state_width()))
            ->memory;
    assign(*online_reduction.getBody());
  }

  // In order of preference: the result's required destination, the buffer of a dead operand or of a dead
  // input of its step, a new buffer.
  Storage* choose_workspace_storage(OpBuilder& builder, OpResult result, StringRef label) {
    Storage* expected = destinations_.lookup(result);
    if (expected && (!expected->current_value || can_overwrite(*expected, result))) return expected;
    for (OpOperand& operand : result.getOwner()->getOpOperands()) {
      Storage* storage = assignments_.lookup(nn::look_through_groups(operand.get()));
      if (storage && may_update_in_place(operand, result) && can_overwrite(*storage, result)) return storage;
    }
    if (Storage* dead = find_dead_storage(result)) return dead;
    return allocate(builder, label, kernels_.get_stored_type(result), nn::get_online_axis(result.getOwner()));
  }

  // A task can overwrite the tokens that it has read for the last time with its tokens of the result.
  Storage* find_dead_storage(OpResult result) const {
    auto step = result.getOwner()->getParentOfType<nn::StepOp>();
    if (!step || !nn::have_same_extents(nn::get_type(result).tokens(), step.getDomain())) return nullptr;
    Storage* dead = nullptr;
    step.walk([&](nn::Computation reader) {
      for (const Value operand : reader->getOperands()) {
        Storage* storage = assignments_.lookup(nn::look_through_groups(operand));
        if (storage && can_overwrite(*storage, result)) dead = storage;
      }
    });
    return dead;
  }

  bool can_overwrite(const Storage& storage, OpResult result) const {
    const nn::TensorType type = kernels_.get_stored_type(result);
    return storage.current_value &&
           nn::have_same_shapes(kernels_.get_stored_type(storage.current_value), type) &&
           nn::get_type(storage.memory).getElement() == type.getElement() &&
           lifetimes_.ends_at(storage.current_value, result);
  }

  bool belongs_in_scratch(Value result) const {
    if (!result.getDefiningOp<nn::Computation>() || !stays_in_step(result)) return false;
    if (plan::get_target(entry_).getSharedMemoryBytes() == 0 || stays_in_chunk_loop(result)) return true;
    // Shared memory is scarce, so a sequence that is updated in place and ends in the workspace starts there.
    const auto is_updated_in_workspace = [&](const nn::Use& use) {
      const auto update = cast<OpResult>(cast<nn::Computation>(use.user()).result());
      return nn::look_through_groups(use.operand->get()) == result &&
             may_update_in_place(*use.operand, update) && !stays_in_step(update);
    };
    return llvm::none_of(nn::get_uses(result), is_updated_in_workspace);
  }

  // Allocates a scratch buffer for the op's result, unless it is assigned to the workspace.
  void assign_in_scratch(OpBuilder& builder, nn::Computation op, bool holds_tile) {
    if (assignments_.contains(op.result())) return;
    auto step = op->getParentOfType<nn::StepOp>();
    const nn::TensorType type = kernels_.get_stored_type(op.result());
    nn::Axes axes(type.rank(), nn::get_fixed_axis(type.getContext(), 1));
    axes.back() = type.getAxes().back();
    if (const auto rows = step.getRows(); rows && !type.getAxes()[*rows].is_unit()) {
      // Buffers omit static axes of size 1, so a one-row tile keeps the value's axis.
      const bool is_shorter = holds_tile && step.getTile() > 1;
      axes[*rows] =
          is_shorter ? nn::get_fixed_axis(type.getContext(), step.getTile()) : type.getAxes()[*rows];
    }
    Storage* storage =
        allocate(builder, nn::get_label(op), nn::TensorType::get(type.getContext(), axes, type.getElement()));
    storage->holds_tile = holds_tile;
    const int64_t pitch = kernels_.get_scratch_pitch(type.width());
    if (pitch != type.width()) storage->memory.getDefiningOp<plan::BufferOp>().setPitch(pitch);
    assignments_[op.result()] = storage;
  }

  Storage* track(Value memory, ArrayRef<int64_t> axes) {
    return &storages_.emplace_back(Storage{memory, SmallVector<int64_t>(axes)});
  }

  Storage* allocate(OpBuilder& builder, StringRef label, nn::TensorType shape,
                    std::optional<int> online_axis = {}) {
    const Value buffer =
        plan::BufferOp::create(builder, builder.getUnknownLoc(), get_memory_type(shape, online_axis), label,
                               /*offset=*/IntegerAttr(), /*pitch=*/IntegerAttr());
    return track(buffer, get_stored_axes(shape, online_axis));
  }

  void assign_value(Value value, Storage* storage) {
    assignments_[value] = storage;
    storage->current_value = value;
  }

  void require_in(OpOperand& operand, Storage* storage, std::string purpose) {
    if (assignments_.lookup(nn::look_through_groups(operand.get())) != storage)
      copies_.push_back({&operand, storage, std::move(purpose)});
  }

  // A buffer that holds row_residual and then column_residual is named residual, unless that name is taken.
  void relabel_shared_buffers() {
    llvm::MapVector<plan::BufferOp, std::string> labels;
    for (const auto& [value, storage] : assignments_) {
      auto buffer = storage->memory.getDefiningOp<plan::BufferOp>();
      if (!buffer || !value.getDefiningOp<nn::Computation>()) continue;
      std::string& label = labels.try_emplace(buffer, buffer.getLabel()).first->second;
      label = nn::get_common_words(label, nn::get_label(value.getDefiningOp()));
    }
    llvm::StringSet<> taken;
    for (auto [buffer, label] : labels) taken.insert(buffer.getLabel());
    for (auto [buffer, label] : labels) {
      if (!label.empty() && taken.insert(label).second) buffer.setLabel(label);
    }
  }

  void insert(const Copy& copy) {
    OpBuilder builder(copy.operand->getOwner());
    auto op = nn::CopyOp::create(builder, nn::with_label(entry_.getLoc(), "copy"), copy.operand->get());
    copy.operand->set(op);
    assignments_[op] = copy.destination;
    make_step(builder, build_step(op, kernels_), copy.purpose, kernels_);
  }

  void record(Value value, const Storage& storage) {
    OpBuilder builder(value.getContext());
    // The input is the definition that precedes its buffer.
    builder.setInsertionPointAfterValue(llvm::is_contained(entry_.getArguments(), value) ? storage.memory
                                                                                         : value);
    plan::AssignOp::create(builder, value.getLoc(), value, storage.memory, reduction_states_.lookup(value),
                           storage.axes, storage.holds_tile);
  }

  func::FuncOp entry_;
  const KernelLibrary& kernels_;
  Lifetimes lifetimes_;
  std::deque<Storage> storages_;
  llvm::MapVector<Value, Storage*> assignments_;
  DenseMap<Value, Storage*> destinations_;  // of the model's results, and of the values that a repeat yields
  DenseMap<Value, Value> reduction_states_;
  std::vector<Copy> copies_;
};

struct AssignStorage : impl::AssignStorageBase<AssignStorage> {
  void runOnOperation() override {
    const KernelLibrary* const kernels = get_kernels(getOperation());
    if (!kernels) return signalPassFailure();
    for (const func::FuncOp entry : getOperation().getOps<func::FuncOp>())
      StorageAssigner(entry, *kernels).run();
  }
};

}  // namespace

}  // namespace diecast
