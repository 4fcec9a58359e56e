#include "compiler/backends/cuda/passes.h"

namespace diecast {

#define GEN_PASS_DEF_INSERTFINITECHECK
#include "CudaPasses.h.inc"

namespace {

using namespace mlir;

struct InsertFiniteCheck : impl::InsertFiniteCheckBase<InsertFiniteCheck> {
  void runOnOperation() override {
    for (plan::ProgramOp program : getOperation().getOps<plan::ProgramOp>()) {
      OpBuilder builder = OpBuilder::atBlockEnd(program.getBody());
      plan::CheckFiniteOp::create(builder, program.getLoc(), program.output_memory());
    }
  }
};

}  // namespace

}  // namespace diecast
