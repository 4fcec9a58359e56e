#include "compiler/backends/cuda/cuda.h"
#include "compiler/backends/cuda/passes.h"

namespace diecast {

#define GEN_PASS_DEF_CACHEWEIGHTS
#include "CudaPasses.h.inc"

namespace {

using namespace mlir;

void cache_matrices(plan::StepOp step) {
  SmallVector<plan::ParamOp> matrices;
  step.walk([&](plan::ParamOp param) {
    const bool is_streamed = llvm::any_of(param->getUsers(), llvm::IsaPred<plan::FeedForwardOp>);
    if (!is_streamed && (param.getRole() == plan::Role::matrix || param.getRole() == plan::Role::projection))
      matrices.push_back(param);
  });
  Operation* const start =
      &*llvm::find_if(*step.getBody(), [](Operation& op) { return !isa<plan::ParamOp>(op); });
  const auto capacity = plan::get_target(step).getSharedMemoryBytes() -
                        static_cast<int64_t>(get_launch_config(step).required());
  llvm::StringMap<Value> cached;
  for (plan::ParamOp param : matrices) {
    const int64_t end = step.getCachedBytes() + static_cast<int64_t>(get_cuda_format(param).bytes);
    if (const Value earlier = cached.lookup(param.getInitializer())) {
      param.replaceAllUsesWith(earlier);
      param.erase();
    } else if (end <= capacity) {
      param->moveBefore(start);
      param.setCacheOffset(step.getCachedBytes());
      step.setCachedBytes(end);
      cached[param.getInitializer()] = param;
    }
  }
}

struct CacheWeights : impl::CacheWeightsBase<CacheWeights> {
  void runOnOperation() override {
    if (!get_kernels(getOperation())) return signalPassFailure();
    getOperation().walk([](plan::StepOp step) {
      // With a single row, or with partitioned columns, no two warps read the same weights.
      if (step.getMaxPartitions() == 1 && !step.getRows().empty()) cache_matrices(step);
    });
  }
};

}  // namespace

}  // namespace diecast
