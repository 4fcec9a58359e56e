#include "compiler/backends/cuda/passes.h"
#include "runtime/cuda/layout.h"

namespace diecast {

#define GEN_PASS_DEF_SETLAUNCHBOUNDS
#include "CudaPasses.h.inc"

namespace {

// Whether the step has GEMMs, and each is small enough that its kernel needs at most half of the registers.
bool has_only_small_gemms(plan::StepOp step) {
  const auto is_small_gemm = [](mlir::Value operand, int64_t width) {
    return plan::element_bytes(nn::get_type(operand)) == 2 && width <= cuda::kPanel;
  };
  llvm::SmallVector<bool> is_small;
  step.walk([&](plan::ParamOp param) {
    const nn::TensorType type = param.getType();
    if (param.getRole() == plan::Role::table) return;
    const bool is_matrix = param.getRole() == plan::Role::matrix || param.getRole() == plan::Role::projection;
    // A projection matrix is as wide as a head, and a warp holds several heads in registers.
    const int64_t width =
        param.getRole() == plan::Role::projection ? 4 * type.width() : std::min(type.size(0), type.width());
    is_small.push_back(is_matrix && is_small_gemm(param, width));
  });
  step.walk([&](plan::AttentionOp attention) {
    auto query = attention.getQuery().getDefiningOp<plan::ViewOp>();
    is_small.push_back(
        query && !attention.getBias() &&
        is_small_gemm(query.getMemory(), plan::get_width(attention.getOut()) / attention.getHeads()));
  });
  // A linear holds two rows of its normed input per lane, in f32.
  step.walk([&](plan::NormedOp normed) {
    if (plan::get_width(normed) > cuda::kPanel) is_small.push_back(false);
  });
  // Larger scratch implies f32 rows, which take twice the registers.
  constexpr int64_t kMaxScratch = 64 << 10;
  return step.getScratchBytes() <= kMaxScratch && !is_small.empty() && !llvm::is_contained(is_small, false);
}

// A norm by itself is bound by memory latency, so it needs many resident warps. Each has one row in
// registers, and ptxas would otherwise spend more on preloading the scale and the bias.
int count_norm_blocks(plan::StepOp step) {
  auto norms = step.getOps<plan::NormalizeOp>();
  if (norms.empty() || !llvm::hasSingleElement(step.getOps<plan::Kernel>())) return 1;
  const auto width = static_cast<int>(plan::get_width((*norms.begin()).getOut()));
  if (cuda::count_norm_lanes(width) < cuda::kLanes || width > 768) return 2;
  return width > 512 ? 3 : 4;
}

struct SetLaunchBounds : impl::SetLaunchBoundsBase<SetLaunchBounds> {
  void runOnOperation() override {
    getOperation().walk([](plan::StepOp step) {
      if (step.getThreads() != 0) return;
      step.setMinResidentBlocks(has_only_small_gemms(step) ? 2 : count_norm_blocks(step));
    });
  }
};

}  // namespace

}  // namespace diecast
