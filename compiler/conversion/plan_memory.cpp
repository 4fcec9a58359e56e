#include "compiler/conversion/passes.h"

namespace diecast {

#define GEN_PASS_DEF_PLANMEMORY
#include "ConversionPasses.h.inc"

namespace {

using namespace mlir;

constexpr int64_t kAlignment = 64;

int64_t align_size(int64_t bytes) { return static_cast<int64_t>(llvm::alignTo(bytes, kAlignment)); }

// Both ends are inclusive.
struct Span {
  int first = INT_MAX, last = -1;

  bool overlaps(Span other) const { return first <= other.last && other.first <= last; }
  void include(Span other) {
    first = std::min(first, other.first);
    last = std::max(last, other.last);
  }
};

// A first-fit allocator for buffers with known lifetimes. An allocation takes one binary search for each
// distinct offset in use, however many buffers share that offset.
class Allocations {
 public:
  // Below its bounds, a run touches only the start of a bounded buffer, so such buffers share pages if they
  // start at the same offset. `prefers_used_offset` requests that.
  int64_t allocate(int64_t start, int64_t size, Span lifetime, bool prefers_used_offset) {
    std::optional<int64_t> first_fit, used_offset;
    int64_t gap_start = start;
    for (const auto& [offset, buffers] : by_offset_) {
      if (!first_fit && gap_start + size <= offset) first_fit = gap_start;
      if (used_offset && *used_offset + size <= offset) break;
      if (const std::optional<int64_t> live_size = get_max_live_size(buffers, lifetime)) {
        gap_start = std::max(gap_start, offset + *live_size);
        used_offset.reset();
      } else if (prefers_used_offset && !used_offset && offset >= gap_start) {
        used_offset = offset;
      }
    }
    const int64_t offset = used_offset.value_or(first_fit.value_or(gap_start));
    // A buffer that no kernel accesses conflicts with none.
    Buffers& buffers = by_offset_[offset];
    if (lifetime.first <= lifetime.last) buffers.emplace(lifetime.last, Buffer{lifetime, size});
    return offset;
  }

 private:
  struct Buffer {
    Span lifetime;
    int64_t size;
  };
  // The buffers at one offset, by the end of their lifetimes, which are disjoint.
  using Buffers = std::map<int, Buffer>;

  static std::optional<int64_t> get_max_live_size(const Buffers& buffers, Span lifetime) {
    std::optional<int64_t> size;
    for (const auto& [last, buffer] : llvm::make_range(buffers.lower_bound(lifetime.first), buffers.end())) {
      if (!buffer.lifetime.overlaps(lifetime)) break;
      size = std::max(size.value_or(0), buffer.size);
    }
    return size;
  }

  std::map<int64_t, Buffers> by_offset_;
};

class Planner {
 public:
  Planner(plan::ProgramOp program, int64_t guard) : guard_(guard) {
    DenseMap<Operation*, Span> spans;
    int clock = 0;
    program.walk([&](Operation* op, const WalkStage& stage) {
      if (stage.isBeforeAllRegions()) spans[op].first = clock++;
      if (stage.isAfterAllRegions()) spans[op].last = clock++;
    });
    // A use within a step, a chunk loop or a loop extends the lifetime of an outer buffer over that whole
    // region.
    program.walk([&](plan::Kernel kernel) {
      for (const plan::Access& access : plan::get_accesses(kernel)) {
        auto buffer = access.memory.getDefiningOp<plan::BufferOp>();
        if (buffer) lifetimes_[buffer].include(spans[buffer->getBlock()->findAncestorOpInBlock(*kernel)]);
      }
    });
  }

  // Assigns offsets from `start` on, and returns the end of the last buffer.
  int64_t assign_offsets(SmallVector<plan::BufferOp> buffers, int64_t start) const {
    // Largest first, each at the lowest offset where it fits.
    llvm::stable_sort(buffers, [&](plan::BufferOp a, plan::BufferOp b) { return get_size(a) > get_size(b); });
    start = align_size(start + guard_);
    int64_t end = start;
    Allocations allocations;
    for (plan::BufferOp buffer : buffers) {
      // With guard zones, no two buffers share memory.
      const Span lifetime = guard_ > 0 ? Span{0, INT_MAX} : lifetimes_.lookup(buffer);
      const bool is_bounded =
          llvm::any_of(buffer.getType().getAxes(), [](nn::AxisAttr axis) { return axis.getBounded(); });
      const int64_t size = get_size(buffer);
      const int64_t offset = allocations.allocate(start, size, lifetime, /*prefers_used_offset=*/is_bounded);
      buffer.setOffset(offset);
      end = std::max(end, offset + size);
    }
    return end;
  }

 private:
  int64_t get_size(plan::BufferOp buffer) const {
    const int64_t pitch = buffer.getPitch().value_or(buffer.getType().width());
    return align_size(plan::get_bytes(buffer.getType()) / buffer.getType().width() * pitch + guard_);
  }

  int64_t guard_;
  DenseMap<Operation*, Span> lifetimes_;
};

struct PlanMemory : impl::PlanMemoryBase<PlanMemory> {
  using PlanMemoryBase::PlanMemoryBase;

  void runOnOperation() override {
    for (plan::ProgramOp program : getOperation().getOps<plan::ProgramOp>()) {
      const Planner planner(program, guard);
      program.setSharedBytes(planner.assign_offsets(plan::get_buffers(program), 0));
      program.walk([&](plan::StepOp step) {
        step.setScratchBytes(planner.assign_offsets(plan::get_buffers(step), step.getTemporary()));
        program.setScratchBytes(std::max(program.getScratchBytes(), step.getScratchBytes()));
      });
    }
  }
};

}  // namespace

}  // namespace diecast
