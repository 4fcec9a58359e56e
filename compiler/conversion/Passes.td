// The conversion from nn to plan, in pipeline order. Each pass preserves the reference interpreter's result,
// and depends on the target only through the module's plan.target.
include "mlir/Pass/PassBase.td"

def FormSteps : Pass<"form-steps", "::mlir::ModuleOp"> {
  let summary = "Groups fusible ops into nn.step, nn.chunk_loop and nn.online_reduction";
  let description = [{
    Ops that are local to a token or to a sequence share a step. The producers of an OnlineReducible op run
    for one index of the reduced axis at a time. The pass sees only each op's access pattern and cost.
  }];
}

def AssignStorage : Pass<"assign-storage", "::mlir::ModuleOp"> {
  let summary = "Assigns each value to a caller's tensor, a workspace buffer or a thread's scratch";
  let description = [{
    Values that are local to one step stay in scratch. An op updates an operand in place if the operand is
    dead afterwards. A value that cannot be computed in its required buffer gets a copy step.
  }];
  let dependentDialects = ["::diecast::plan::PlanDialect"];
}

def LowerSteps : Pass<"lower-steps", "::mlir::ModuleOp"> {
  let summary = "Lowers steps of ops on values to steps of kernels on views of buffers";
  let dependentDialects = ["::diecast::plan::PlanDialect"];
}

def PlanMemory : Pass<"plan-memory", "::mlir::ModuleOp"> {
  let summary = "Assigns each buffer an offset. Buffers with disjoint lifetimes share memory.";
  let options = [Option<"guard", "guard", "int64_t", "0", "Disable reuse, and leave this many bytes around each buffer">];
}
