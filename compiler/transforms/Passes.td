// The nn transforms, in pipeline order. Each preserves the reference interpreter's result.
include "mlir/Pass/PassBase.td"

def FoldScales : Pass<"fold-scales", "::mlir::ModuleOp"> {
  let summary = "Folds a scale that follows a linear into its matrix and bias";
  let description = [{
    A norm's scale is never folded into the next matrix: it attenuates outlier channels, which would
    otherwise cost Winograd's algorithm and the integer types most of their accuracy.
  }];
}

def SplitLinears : Pass<"split-linears", "::mlir::ModuleOp"> {
  let summary = "Splits a linear of a concatenation, so that broadcast operands are multiplied before they broadcast";
  let description = [{
    For pairs, the features that depend only on i or only on j then take n GEMM rows instead of n².
  }];
}

def MarkSensitiveLinears : Pass<"mark-sensitive-linears", "::mlir::ModuleOp"> {
  let summary = "Marks the linears after a RawEmbedding op that need more than 8 bits";
  let description = [{
    The tokens of a uniform image differ only by their small position terms. Rounding errors exceed those in
    the linears that first write to the residual stream: the embedding's projection, and those after the
    first attention and the first activation. The pass peels a repeat's first block to mark them.
  }];
}

def PushSlices : Pass<"push-slices", "::mlir::ModuleOp"> {
  let summary = "Propagates token slices toward the inputs, so that unused tokens are not computed";
  let description = [{
    A slice moves above every op that supports it, and into attention's queries. The pass peels the last
    block of a repeat on the way. With class-token pooling, the last block then needs a single row of Q, of
    the output projection and of the MLP.
  }];
}

def MergeProjections : Pass<"merge-projections", "::mlir::ModuleOp"> {
  let summary = "Merges attention's projections of the same tokens into one GEMM";
  let options = [Option<"late_queries", "late-queries", "bool", "false",
                        "Do not merge a Performer's queries, so that they need not be stored">];
}

def HoistWeights : Pass<"hoist-weights", "::mlir::ModuleOp"> {
  let summary = "Outlines ops that depend only on weights into initializers, which the packer evaluates";
  let description = [{ The generated source therefore never depends on the values of weights. }];
}

def FuseLinears : Pass<"fuse-linears", "::mlir::ModuleOp"> {
  let summary = "Fuses a norm into a linear's prologue, and additions and an activation into its epilogue";
}
