// The CUDA back end's passes, in pipeline order. Each preserves the reference interpreter's result.
include "mlir/Pass/PassBase.td"

def IsolateGemms : Pass<"isolate-gemms", "::mlir::ModuleOp"> {
  let summary = "Turns each large nn.linear into an nn.gemm, which is a launch of its own";
  let description = [{
    The bias, the residual, the activation and a gate stay in its epilogue. The norm and any epilogue terms
    that broadcast become separate ops.
  }];
}

def ConvertOperands : Pass<"convert-operands", "::mlir::ModuleOp"> {
  let summary = "Copies the inputs of tiled GEMMs to the operand type, since cp.async cannot convert them";
}

def FusePositions : Pass<"fuse-positions", "::mlir::ModuleOp"> {
  let summary = "Fuses the add of a position table into the concatenation of tokens before it";
}

def FuseFeedForwards : Pass<"fuse-feed-forwards", "::mlir::ModuleOp"> {
  let summary = "Fuses two small linears into one kernel, which keeps the hidden units in registers";
}

def InsertFiniteCheck : Pass<"insert-finite-check", "::mlir::ModuleOp"> {
  let summary = "Appends a check of the outputs for the infinities and NaNs that an f16 overflow produces";
}

def CacheWeights : Pass<"cache-weights", "::mlir::ModuleOp"> {
  let summary = "Caches a step's matrices in the shared memory that its scratch leaves free";
}

def SetLaunchBounds : Pass<"set-launch-bounds", "::mlir::ModuleOp"> {
  let summary = "Limits the registers of norms and of steps of small 16-bit GEMMs, so that several blocks are resident";
}
