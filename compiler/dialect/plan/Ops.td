// The ops of the plan dialect, apart from its kernels.
include "compiler/dialect/plan/Base.td"
include "compiler/dialect/plan/Enums.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

def Plan_Subscript : AnyTypeOf<[Index, Plan_Range]>;
def Plan_TensorSpecs : TypedArrayAttrBase<Nn_TensorSpec, "specs">;

class Plan_Op<string mnemonic, list<Trait> traits = []> : Op<Plan_Dialect, mnemonic, traits>;

class Plan_RegionOp<string mnemonic, list<Trait> traits = []>
    : Plan_Op<mnemonic, !listconcat([SingleBlock, NoTerminator], traits)> {
  let regions = (region SizedRegion<1>:$region);
  let hasVerifier = 1;
}

//===- Memory ---------------------------------------------------------------------------------===//

def Plan_BufferOp : Plan_Op<"buffer"> {
  let summary = "Memory in the workspace or, within a step, in the thread's scratch";
  let description = [{ Rows are `pitch` elements apart, if that is given. }];
  let arguments = (ins StrAttr:$label, OptionalAttr<Nn_Int>:$offset, OptionalAttr<Nn_Int>:$pitch);
  let results = (outs Res<Nn_Tensor, "", [MemAlloc]>:$result);
  let assemblyFormat = "$label (`at` $offset^)? (`pitch` $pitch^)? attr-dict `:` qualified(type($result))";
  let extraClassDeclaration = "bool is_scratch();";
}

def Plan_ParamOp : Plan_Op<"param", [Pure]> {
  let summary = "An initializer's packed result, for the given block of a repeat";
  let description = [{
    With `cache_offset`, tasks read a copy at that offset of the step's weight cache in shared memory.
  }];
  let arguments = (ins FlatSymbolRefAttr:$initializer, Plan_Role:$role, Optional<Index>:$repetition,
                       OptionalAttr<Nn_Int>:$cache_offset);
  let results = (outs Nn_Tensor:$result);
  let assemblyFormat = [{
    $initializer (`[` $repetition^ `]`)? `as` $role (`cache_offset` `at` $cache_offset^)? attr-dict `:` qualified(type($result))
  }];
}

def Plan_ViewOp : Plan_Op<"view", [Pure]> {
  let summary = "Rows of memory, from `column` on, with one subscript for each token axis";
  let description = [{
    The range subscript selects the rows, and the subscript at position `across` selects several sequences
    of them. With `flat`, a single range indexes tokens flattened over all axes. A `label` names columns
    that form a logical tensor, such as the keys within merged projections.
  }];
  let arguments = (ins Nn_Tensor:$memory, Variadic<Plan_Subscript>:$subscripts, Nn_Int:$column, Nn_Int:$width,
                       OptionalAttr<Nn_Int>:$across, UnitAttr:$flat, OptionalAttr<StrAttr>:$label);
  let results = (outs Plan_Rows:$result);
  let assemblyFormat = [{
    $memory `[` $subscripts `]` `columns` $column `+` $width attr-dict `:` qualified(type($memory)) (`,` type($subscripts)^)?
  }];
  let hasVerifier = 1;
}

//===- Adapters -------------------------------------------------------------------------------===//
// An adapter computes nothing by itself. It specifies how the kernel that uses it reads its first operand.

def Plan_NormedOp : Plan_Op<"normed", [Pure]> {
  let summary = "Rows that are normalized on load. In attention, each head is normalized separately.";
  let arguments = (ins Plan_Rows:$rows, Plan_Rows:$norm_scale, Optional<Plan_Rows>:$norm_bias, Nn_Norm:$kind, Nn_Real:$epsilon);
  let results = (outs Plan_Rows:$result);
  let assemblyFormat = "$kind $rows `norm_scale` $norm_scale (`norm_bias` $norm_bias^)? attr-dict";
  let hasVerifier = 1;
}

def Plan_RotaryOp : Plan_Op<"rotary", [Pure]> {
  let summary = "Queries or keys whose pairs of features are rotated by each token's row of `angles`";
  let arguments = (ins Plan_Rows:$rows, Plan_Rows:$angles);
  let results = (outs Plan_Rows:$result);
  let assemblyFormat = "$rows `by` $angles attr-dict";
  let hasVerifier = 1;
}

def Plan_RelativePositionsOp : Plan_Op<"relative_positions", [Pure]> {
  let summary = "A table that is read as a score bias for `leading` tokens followed by a grid of tokens";
  let arguments = (ins Plan_Rows:$table, Nn_Int:$height, Nn_Int:$width, Nn_Int:$leading);
  let results = (outs Plan_Rows:$result);
  let assemblyFormat = "$table attr-dict";
}

//===- Buffer assignment ----------------------------------------------------------------------===//
// assign-storage inserts these among the nn ops, and lower-steps consumes them.

def Plan_ArgumentOp : Plan_Op<"argument", [Pure]> {
  let summary = "The caller's memory for an input or an output. Outputs are numbered after the inputs.";
  let arguments = (ins Nn_Int:$number);
  let results = (outs Nn_Tensor:$result);
  let assemblyFormat = "$number attr-dict `:` qualified(type($result))";
}

def Plan_AssignOp : Plan_Op<"assign"> {
  let summary = "Assigns a value to `memory`, which has the listed token axes of the value";
  let description = [{
    With `holds_tile`, the memory holds only the current rows, starting at index 0. An OnlineReducible op
    keeps its running state in `state`.
  }];
  let arguments = (ins Nn_Tensor:$value, Nn_Tensor:$memory, Optional<Nn_Tensor>:$state, DenseI64ArrayAttr:$axes,
                       UnitAttr:$holds_tile);
  let assemblyFormat = [{
    $value `in` $memory `axes` $axes (`holds_tile` $holds_tile^)? (`state` $state^)? attr-dict `:` type(operands)
  }];
  let hasVerifier = 1;
}

//===- Subscripts -----------------------------------------------------------------------------===//

def Plan_IndexOp : Plan_Op<"index", [Pure]> {
  let arguments = (ins Nn_Int:$value);
  let results = (outs Index:$result);
  let assemblyFormat = "$value attr-dict";
}

def Plan_FullRangeOp : Plan_Op<"full_range", [Pure]> {
  let summary = "All tokens of an axis";
  let arguments = (ins Nn_Axis:$axis);
  let results = (outs Plan_Range:$result);
  let assemblyFormat = "$axis attr-dict";
}

def Plan_OffsetOp : Plan_Op<"offset", [Pure, SameOperandsAndResultType]> {
  let arguments = (ins Plan_Subscript:$input, Nn_Int:$by);
  let results = (outs Plan_Subscript:$result);
  let assemblyFormat = "$input `by` $by attr-dict `:` type($input)";
}

def Plan_LocalOp : Plan_Op<"local", [Pure]> {
  let summary = "A range of the same length that starts at zero";
  let arguments = (ins Plan_Range:$input);
  let results = (outs Plan_Range:$result);
  let assemblyFormat = "$input attr-dict";
}

//===- Control --------------------------------------------------------------------------------===//

def Plan_ProgramOp : Plan_RegionOp<"program", [IsolatedFromAbove, Symbol, HasParent<"::mlir::ModuleOp">]> {
  let summary = "One run of a model. Its body takes the memory of the inputs, and then that of the outputs.";
  let description = [{
    plan-memory sets the total size of the workspace's buffers, and the largest scratch size.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, Plan_TensorSpecs:$inputs, Plan_TensorSpecs:$outputs,
                       DefaultValuedOptionalAttr<Nn_Int, "0">:$shared_bytes,
                       DefaultValuedOptionalAttr<Nn_Int, "0">:$scratch_bytes);
  let assemblyFormat = "$sym_name $inputs `->` $outputs attr-dict-with-keyword $region";
  let extraClassDeclaration = [{
    nn::Interface interface() { return {getInputs().getValue(), getOutputs().getValue()}; }
    ::mlir::ValueRange input_memory() { return getBody()->getArguments().take_front(getInputs().size()); }
    ::mlir::ValueRange output_memory() { return getBody()->getArguments().take_back(getOutputs().size()); }
  }];
}

def Plan_LoopOp : Plan_RegionOp<"loop", [ParentOneOf<["ProgramOp", "LoopOp"]>]> {
  let summary = "Runs its body for each index of `axis` in turn";
  let arguments = (ins StrAttr:$remark, Nn_Axis:$axis);
  let assemblyFormat = "$remark $axis attr-dict-with-keyword $region";
  let extraClassDeclaration = "::mlir::Value index() { return getBody()->getArgument(0); }";
}

def Plan_StepOp : Plan_RegionOp<"step", [ParentOneOf<["ProgramOp", "LoopOp"]>]> {
  let summary = "Independent tasks, each with a range of `rows` and an index for each of `sequences`";
  let description = [{
    `rows` is the product of its axes. A task has at most `tile` rows, or all of them if `tile` is zero. Up
    to `max_partitions` tasks may share the same rows, and the kernel then partitions the work itself.

    The scratch has `scratch_bytes`, of which the first `temporary` are private to the kernels.
    `cached_bytes` is the size of the parameters with a `cache_offset`. `min_resident_blocks` bounds a
    thread block's registers. `flops` counts the GEMMs, with dynamic dimensions at their bounds.

    `threads`, `warp_rows`, `phases` and `workspace_bytes` are the members of its LaunchShape.
  }];
  let arguments = (ins StrAttr:$purpose, Nn_Axes:$sequences, Nn_Axes:$rows, Nn_Int:$tile, Nn_Int:$max_partitions,
                       Nn_Int:$temporary, Nn_Real:$flops, DefaultValuedOptionalAttr<Nn_Int, "0">:$scratch_bytes,
                       DefaultValuedOptionalAttr<Nn_Int, "0">:$cached_bytes,
                       DefaultValuedOptionalAttr<Nn_Int, "1">:$min_resident_blocks,
                       DefaultValuedOptionalAttr<Nn_Int, "0">:$threads, DefaultValuedOptionalAttr<Nn_Int, "0">:$warp_rows,
                       DefaultValuedOptionalAttr<Nn_Int, "1">:$phases,
                       DefaultValuedOptionalAttr<Nn_Int, "0">:$workspace_bytes);
  let assemblyFormat = [{
    $purpose `sequences` $sequences `rows` $rows `tile` $tile `max_partitions` $max_partitions `temporary` $temporary
    attr-dict-with-keyword $region
  }];
  let extraClassDeclaration = [{
    ::mlir::Value task_rows() { return getBody()->getArgument(0); }
    ::mlir::ValueRange sequence_indices() { return getBody()->getArguments().drop_front(); }
    bool is_self_launching();
  }];
}

def Plan_ChunkLoopOp : Plan_RegionOp<"chunk_loop", [HasParent<"StepOp">]> {
  let summary = "Runs its body for each chunk of `rows` in turn";
  let arguments = (ins Plan_Range:$rows, Nn_Int:$limit);
  let assemblyFormat = "$rows `limit` $limit attr-dict-with-keyword $region";
  let extraClassDeclaration = "::mlir::Value chunk() { return getBody()->getArgument(0); }";
}

def Plan_CheckFiniteOp : Plan_Op<"check_finite", [HasParent<"ProgramOp">]> {
  let summary = "Sets the run's status if an output has a non-finite element. Each output takes a step.";
  let arguments = (ins Variadic<Nn_Tensor>:$outputs);
  let assemblyFormat = "$outputs attr-dict `:` qualified(type($outputs))";
}
