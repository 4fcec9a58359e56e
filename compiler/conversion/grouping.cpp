#include "compiler/conversion/grouping.h"

#include <llvm/ADT/SetVector.h>

#include "compiler/dialect/nn/dataflow.h"

namespace diecast {

using namespace mlir;
using nn::AccessPattern;
using nn::Computation;

namespace {

using Ops = SmallVector<Operation*>;
using OnlineAxis = std::optional<int>;  // the axis of the enclosing online reduction, if any

// Computations and repeats. Views and parameters have no run-time cost.
Ops get_scheduled_ops(Block& block) {
  Ops ops;
  for (Operation& op : block) {
    if (isa<Computation, nn::RepeatOp>(op)) ops.push_back(&op);
  }
  return ops;
}

// The operands of `op` that are results of `producers`.
SmallVector<nn::Source> get_sources(Computation op, ArrayRef<Computation> producers) {
  SmallVector<nn::Source> sources;
  for (const Value operand : op->getOperands()) {
    const nn::Source source = nn::get_source(operand);
    if (llvm::is_contained(producers, source.value.getDefiningOp<Computation>())) sources.push_back(source);
  }
  return sources;
}

// The number of features per token that `ops` produce for other ops.
int64_t get_live_out_width(ArrayRef<Computation> ops) {
  const auto is_live_out = [&](const nn::Use& use) {
    return !llvm::is_contained(ops, dyn_cast<Computation>(use.user()));
  };
  int64_t width = 0;
  for (Computation op : ops) {
    if (llvm::any_of(nn::get_uses(op.result()), is_live_out)) width += op.get_result_type().width();
  }
  return width;
}

// Moves trailing elementwise ops of `before` to the front of `after`, to minimize the features that are live
// between the two.
void split_at_min_width(Computations& before, Computations& after, OnlineAxis online_axis) {
  std::size_t best = before.size();
  int64_t min_width = get_live_out_width(before);
  for (std::size_t split = before.size() - 1;
       split > 0 && nn::get_task_access_pattern(before[split], online_axis).is_local(); --split) {
    const int64_t width = get_live_out_width(ArrayRef(before).take_front(split));
    if (width < min_width) {
      min_width = width;
      best = split;
    }
  }
  after.insert(after.begin(), before.begin() + best, before.end());
  before.truncate(best);
}

// A chunk loop ends at an op that needs the full sequence, and before one that reads a reduction over it.
std::vector<ChunkLoop> get_chunk_loops(const Step& step, OnlineAxis online_axis) {
  if (!step.full_sequences || step.is_fusion_barrier || step.domain[*step.rows].getSize() <= step.tile)
    return {{step.ops}};
  const auto get_extent = [&](Computation op) { return op.get_access_pattern().along(*step.rows); };
  const auto is_sum = [&](const nn::Source& source) {
    return get_extent(source.value.getDefiningOp<Computation>()) == AccessPattern::Extent::kSum;
  };
  std::vector<ChunkLoop> chunk_loops;
  for (const Computation op : step.ops) {
    const bool chunked = get_extent(op) != AccessPattern::Extent::kFull;
    const bool follows_chunked = chunked && !chunk_loops.empty() && chunk_loops.back().chunked;
    if (follows_chunked && llvm::none_of(get_sources(op, chunk_loops.back().ops), is_sum)) {
      chunk_loops.back().ops.push_back(op);
      continue;
    }
    ChunkLoop next{{op}, chunked};
    if (follows_chunked) split_at_min_width(chunk_loops.back().ops, next.ops, online_axis);
    chunk_loops.push_back(next);
  }
  return chunk_loops;
}

template <class Op>
bool is_matrix_of(OpOperand& operand) {
  auto op = dyn_cast<Op>(operand.getOwner());
  return op && &operand == &op.getMatrixMutable();
}

// Rows may be flattened over all axes if every tensor has all of them or none.
bool can_flatten(const Step& step) {
  const auto is_unit = [](nn::AxisAttr axis) { return axis.is_unit(); };
  if (llvm::count_if(step.domain, std::not_fn(is_unit)) < 2) return false;
  if (nn::get_f32_tensor_type(step.domain).elements() > INT_MAX) return false;
  const auto fits = [&](OpOperand& operand) {
    const ArrayRef<nn::AxisAttr> tokens = nn::get_type(operand.get()).tokens();
    const nn::Source source = nn::get_source(operand.get());
    if (!source.value.getDefiningOp<nn::ParamOp>())
      return !source.moved && nn::have_same_extents(tokens, step.domain);
    return llvm::all_of(tokens, is_unit) || is_matrix_of<nn::LinearOp>(operand) ||
           is_matrix_of<nn::GemmOp>(operand);
  };
  return llvm::all_of(step.ops, [&](Computation op) {
    return !op.get_access_pattern().has_halo() && llvm::all_of(op->getOpOperands(), fits);
  });
}

// Chooses the row axes, the tile size and the chunk loops of a complete step.
void finish(Step& step, OnlineAxis online_axis, const KernelLibrary& kernels) {
  if (!step.rows) {
    step.flat = !online_axis && !step.across && can_flatten(step);
    for (int axis = 0; axis < std::ssize(step.domain); ++axis) {
      if (!step.domain[axis].is_unit() && axis != online_axis && axis != step.across) step.rows = axis;
    }
  }
  int64_t rows = step.rows ? step.domain[*step.rows].getSize() : 1;
  if (step.flat) rows = nn::get_f32_tensor_type(step.domain).elements();
  step.tile = std::min(kernels.tile(step.ops), rows);
  step.chunk_loops = get_chunk_loops(step, online_axis);
}

// Whether the op can run on one index of the pooled axis at a time.
bool is_separable(Operation* op, int axis, nn::AxisAttr extent) {
  for (const Value result : op->getResults()) {
    const ArrayRef<nn::AxisAttr> tokens = nn::get_type(result).tokens();
    if (axis >= std::ssize(tokens) || !nn::have_same_extents(tokens[axis], extent)) return false;
  }
  if (auto computation = dyn_cast<Computation>(op)) {
    const AccessPattern pattern = computation.get_access_pattern();
    return pattern.along(axis) == AccessPattern::Extent::kElementwise && pattern.rows() != axis;
  }
  Block& body = *cast<nn::RepeatOp>(op).getBody();
  return llvm::none_of(body.getOps<nn::View>(), [](nn::View view) { return view.moves_tokens(); }) &&
         llvm::all_of(get_scheduled_ops(body),
                      [&](Operation* inner) { return is_separable(inner, axis, extent); });
}

// The ops of `ops` whose results only the reduction uses, followed by the reduction.
Ops collect_online_ops(nn::OnlineReducible reduction, const Ops& ops) {
  const int axis = static_cast<int>(reduction.getAxis());
  llvm::SetVector<Operation*> members;
  members.insert(reduction);
  const auto is_by_member = [&](const nn::Use& use) {
    return !use.moved && members.contains(reduction->getBlock()->findAncestorOpInBlock(*use.user()));
  };
  const auto stays_inside = [&](Value result) { return llvm::all_of(nn::get_uses(result), is_by_member); };
  for (Operation* op : llvm::reverse(ops)) {
    if (llvm::all_of(op->getResults(), stays_inside) &&
        is_separable(op, axis, reduction.get_reduced_extent())) {
      members.insert(op);
    }
  }
  return Ops(llvm::reverse(members));
}

// The product of the selected axes' sizes. A bounded batch counts as 1, its minimum size.
int64_t count_min_tokens(const nn::Axes& domain, function_ref<bool(int axis)> is_chosen) {
  int64_t product = 1;
  for (const auto [axis, extent] : llvm::enumerate(domain)) {
    if (is_chosen(static_cast<int>(axis)) && (axis > 0 || !extent.getBounded())) product *= extent.getSize();
  }
  return product;
}

class Grouper {
 public:
  Grouper(const KernelLibrary& kernels, plan::TargetAttr target) : kernels_(kernels), target_(target) {}

  Schedule group(const Ops& ops, OnlineAxis online_axis) const {
    // In reverse order, so that a reduction claims its producers before an earlier reduction can.
    DenseMap<Operation*, Ops> online_ops;
    DenseSet<Operation*> claimed;
    for (Operation* op : llvm::reverse(ops)) {
      auto reduction = dyn_cast<nn::OnlineReducible>(op);
      if (!reduction || !target_.getOnlineReductions() || online_axis || claimed.contains(reduction))
        continue;
      online_ops[reduction] = collect_online_ops(reduction, ops);
      claimed.insert_range(llvm::drop_end(online_ops[reduction]));
    }

    Schedule schedule;
    for (Operation* op : ops) {
      if (claimed.contains(op)) continue;
      if (auto repeat = dyn_cast<nn::RepeatOp>(op)) {
        schedule.emplace_back(Loop{op, group(get_scheduled_ops(*repeat.getBody()), online_axis)});
      } else if (online_ops.contains(op)) {
        schedule.emplace_back(Loop{op, group(online_ops[op], cast<nn::OnlineReducible>(op).getAxis())});
      } else {
        add(schedule, cast<Computation>(op), online_axis);
      }
    }
    for (auto& item : schedule) {
      if (auto* step = std::get_if<Step>(&item)) finish(*step, online_axis, kernels_);
    }
    return schedule;
  }

 private:
  // An op forms a step by itself if it is a fusion barrier, or if it has too few rows or sequences to occupy
  // all threads. Its columns or heads are then partitioned among tasks.
  bool needs_fusion_barrier(Computation op, const AccessPattern& pattern, OnlineAxis online_axis) const {
    if (pattern.is_fusion_barrier()) return true;
    if (pattern.spans_rows()) {
      const auto is_a_sequence_axis = [&](int axis) {
        return axis > 0 && axis != online_axis && axis != pattern.rows();
      };
      return count_min_tokens(pattern.domain(), is_a_sequence_axis) < target_.getSaturatingSequenceCount();
    }
    const auto is_a_row_axis = [&](int axis) { return axis != online_axis; };
    const int64_t rows = count_min_tokens(pattern.domain(), is_a_row_axis);
    // A single row cannot be split, so partitioning its columns pays off at a smaller size.
    const int64_t max_small_size =
        rows == 1 ? target_.getMaxSmallGemmSize() / 2 : target_.getMaxSmallGemmSize();
    return pattern.is_local() && op.get_multiply_adds() > max_small_size &&
           rows < target_.getSaturatingRowCount();
  }

  // Whether the op reads what other tasks of the step write.
  static bool needs_other_tasks(Computation op, const Step& step) {
    const bool has_halo = op.get_access_pattern().has_halo();
    return llvm::any_of(get_sources(op, step.ops),
                        [&](const nn::Source& source) { return source.moved || has_halo; });
  }

  void add(Schedule& schedule, Computation op, OnlineAxis online_axis) const {
    const AccessPattern pattern = nn::get_task_access_pattern(op, online_axis);
    Step isolated{{op}, pattern.domain(), pattern.rows(), pattern.across()};
    isolated.full_sequences = pattern.spans_rows();
    isolated.is_fusion_barrier = needs_fusion_barrier(op, pattern, online_axis);

    Step* last = schedule.empty() ? nullptr : std::get_if<Step>(&schedule.back());
    const bool last_is_open = last && !last->is_fusion_barrier;
    const bool same_tokens = last && nn::have_same_extents(last->domain, isolated.domain);
    if (last_is_open && same_tokens && !isolated.is_fusion_barrier && !needs_other_tasks(op, *last)) {
      if (!isolated.rows || !last->rows || isolated.rows == last->rows) {
        last->ops.push_back(op);
        if (isolated.rows) last->rows = isolated.rows;
        last->full_sequences |= isolated.full_sequences;
        return;
      }
      split_at_min_width(last->ops, isolated.ops, online_axis);
    }
    // An independent computation is inserted before the last step, which stays open for fusion.
    const auto get_tokens = [](const Step& step) { return nn::get_f32_tensor_type(step.domain).elements(); };
    const bool is_smaller = last_is_open && !same_tokens && get_tokens(isolated) <= get_tokens(*last);
    const bool is_aside = is_smaller && get_sources(op, last->ops).empty();
    schedule.emplace(is_aside ? std::prev(schedule.end()) : schedule.end(), std::move(isolated));
  }

  const KernelLibrary& kernels_;
  plan::TargetAttr target_;
};

}  // namespace

Schedule group(Block& block, const KernelLibrary& kernels) {
  return Grouper(kernels, plan::get_target(block.getParentOp()))
      .group(get_scheduled_ops(block), std::nullopt);
}

Step build_step(Computation op, const KernelLibrary& kernels) {
  Step step{{op}, op.get_access_pattern().domain()};
  finish(step, nn::get_online_axis(op), kernels);
  return step;
}

}  // namespace diecast
