// The ops of the nn dialect.
include "compiler/dialect/nn/Base.td"
include "compiler/dialect/nn/Interfaces.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Nn_Op<string mnemonic, list<Trait> traits = []> : Op<Nn_Dialect, mnemonic, !listconcat([Pure], traits)> {
  let results = (outs Nn_Tensor:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

// Its infer_type(), in shapes.cpp, returns the result type or an error message.
class Nn_InferredOp<string mnemonic, list<Trait> traits = []>
    : Nn_Op<mnemonic, !listconcat([InferTypeOpAdaptorWithIsCompatible], traits)> {
  code declarations = "";
  code definitions = "";

  let extraClassDeclaration = "static InferredType infer_type(Adaptor op);" # declarations;
  let extraClassDefinition = [{
    ::llvm::LogicalResult $cppClass::inferReturnTypes(::mlir::MLIRContext*, std::optional<::mlir::Location> location,
                                                      Adaptor op, ::llvm::SmallVectorImpl<::mlir::Type>& types) {
      return append_inferred_type(getOperationName(), location, infer_type(op), types);
    }
    bool $cppClass::isCompatibleReturnTypes(::mlir::TypeRange a, ::mlir::TypeRange b) { return have_same_shapes(a, b); }
  }] # definitions;
}

// Each field is a C++ expression that implements a method of the Computation interface.
class Nn_ComputeOp<string mnemonic, list<Trait> traits = []>
    : Nn_InferredOp<mnemonic, !listconcat([DeclareOpInterfaceMethods<Nn_Computation>], traits)> {
  code accessPattern = ?;  // Mandatory: an op that omits this does not compile. The other defaults are conservative.
  code operandsToSlice = "{}";
  code inPlaceOperands = "{}";
  code multiplyAdds = "0";

  let definitions =
      "AccessPattern $cppClass::get_access_pattern() { return " # accessPattern # "; }\n" #
      "Operands $cppClass::get_operands_to_slice([[maybe_unused]] int64_t axis) { return " # operandsToSlice # "; }\n" #
      "Operands $cppClass::get_in_place_operands() { return " # inPlaceOperands # "; }\n" #
      "int64_t $cppClass::get_multiply_adds() { return " # multiplyAdds # "; }\n";
}

class Nn_ElementwiseOp<string mnemonic, list<Trait> traits = []> : Nn_ComputeOp<mnemonic, traits> {
  let accessPattern = "AccessPattern(getResult())";
  let operandsToSlice = "filter_by_axis(axis, get_all_operands(*this))";
  let inPlaceOperands = "get_all_operands(*this)";
}

//===- Weights --------------------------------------------------------------------------------===//

def Nn_WeightOp : Nn_Op<"weight", [Nn_Rearrangement]> {
  let summary = "A tensor of the checkpoint. In a repeat, `{}` in its key is the block index.";
  let arguments = (ins StrAttr:$key, Nn_Init:$init, UnitAttr:$equal_norms, UnitAttr:$uniform_q);
  let assemblyFormat = "$key $init attr-dict `:` qualified(type($result))";
}

def Nn_IdentityOp : Nn_Op<"identity"> {
  let summary = "The identity matrix";
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Nn_ZerosOp : Nn_Op<"zeros"> {
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Nn_ProgressionOp : Nn_Op<"progression"> {
  let summary = "Element n is first + n · step or, if it is `geometric`, first · stepⁿ";
  let arguments = (ins Nn_Real:$first, Nn_Real:$step, UnitAttr:$geometric);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Nn_InitializerOp : Op<Nn_Dialect, "initializer", [IsolatedFromAbove, SingleBlock, Symbol, HasParent<"::mlir::ModuleOp">]> {
  let summary = "A constant function of weights, which the packer evaluates";
  let description = "Within a repeat, it is evaluated for `count` blocks, starting at `first`.";
  let arguments = (ins SymbolNameAttr:$sym_name, OptionalAttr<Nn_Int>:$first, OptionalAttr<Nn_Int>:$count);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name (`from` $first^ `times` $count)? attr-dict-with-keyword $region";
  let hasRegionVerifier = 1;
}

def Nn_ParamOp : Nn_Op<"param"> {
  let summary = "The result of an initializer";
  let arguments = (ins FlatSymbolRefAttr:$initializer);
  let assemblyFormat = "$initializer attr-dict `:` qualified(type($result))";
}

class Nn_FromWeights<string operand>
    : PredOpTrait<"its " # operand # " depends only on weights", CPred<"is_constant($" # operand # ")">>;

// Such an op has no kernel: it is evaluated in a constant initializer.
class Nn_WeightsOnlyOp<string mnemonic, list<Trait> traits = []>
    : Nn_InferredOp<mnemonic, !listconcat(traits, [Nn_FromWeights<"input">])>;

def Nn_ScaleOp : Nn_WeightsOnlyOp<"scale"> {
  let summary = "Multiplication by a scalar";
  let arguments = (ins Nn_Tensor:$input, Nn_Real:$factor);
}

def Nn_PermuteOp : Nn_WeightsOnlyOp<"permute", [Nn_Rearrangement]> {
  let summary = "Reorders axes";
  let arguments = (ins Nn_Tensor:$input, DenseI64ArrayAttr:$order);
}

def Nn_ResizeOp : Nn_WeightsOnlyOp<"resize"> {
  let summary = "PyTorch's interpolation of [height, width, features]";
  let description = [{ Samples are spaced as if the result were `offset` longer along each axis. }];
  let arguments = (ins Nn_Tensor:$input, Nn_Int:$height, Nn_Int:$width, Nn_Filter:$filter, Nn_Real:$offset);
}

//===- Views ----------------------------------------------------------------------------------===//

def Nn_ReshapeOp : Nn_Op<"reshape", [Nn_View, Nn_Rearrangement]> {
  let summary = "A reshape. Except on weights, it only adds or drops token axes of size 1.";
  let arguments = (ins Nn_Tensor:$input);
  let extraClassDeclaration = "bool moves_tokens() { return true; }";
  let hasVerifier = 1;
}

def Nn_SliceOp : Nn_InferredOp<"slice", [Nn_View, Nn_Rearrangement]> {
  let arguments = (ins Nn_Tensor:$input, Nn_Int:$axis, Nn_Int:$first, Nn_Int:$count);
  let declarations = "bool moves_tokens() { return getAxis() + 1 < getType().rank(); }";
}

def Nn_TransposeOp : Nn_InferredOp<"transpose", [Nn_View, Nn_Rearrangement]> {
  let summary = "Swaps two token axes";
  let arguments = (ins Nn_Tensor:$input, Nn_Int:$first, Nn_Int:$second);
  let declarations = "bool moves_tokens() { return true; }";
}

//===- Ops within a token ---------------------------------------------------------------------===//

def Nn_LinearOp : Nn_ComputeOp<"linear", [AttrSizedOperandSegments, Nn_FromWeights<"matrix">]> {
  let summary = "activation(norm(input) · matrixᵀ + epilogue_terms). A bias is an epilogue term.";
  let description = [{
    `norm`, `epsilon`, `norm_scale` and `norm_bias` describe a fused nn.normalize. A `sensitive` linear
    needs operands of more than 8 bits.
  }];
  let arguments = (ins Nn_Tensor:$input, Nn_Tensor:$matrix, Variadic<Nn_Tensor>:$epilogue_terms,
                       Optional<Nn_Tensor>:$norm_scale, Optional<Nn_Tensor>:$norm_bias, OptionalAttr<Nn_Norm>:$norm,
                       OptionalAttr<Nn_Real>:$epsilon, OptionalAttr<Nn_Activation>:$activation,
                       UnitAttr:$sensitive);
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "::mlir::Value":$matrix, "::mlir::ValueRange":$epilogue_terms), [{
    build($_builder, $_state, input, matrix, epilogue_terms, ::mlir::Value(), ::mlir::Value(), NormAttr(),
          ::mlir::FloatAttr(), ActivationAttr());
  }]>];
  let assemblyFormat = [{
    $input (`norm_scale` $norm_scale^)? (`norm_bias` $norm_bias^)? `by` $matrix (`plus` $epilogue_terms^)? attr-dict `:`
    functional-type(operands, results)
  }];
  let accessPattern = "AccessPattern(getResult())";
  let operandsToSlice = "filter_by_axis(axis, get_all_operands_except(getMatrixMutable()))";
  let inPlaceOperands = "get_operands(getEpilogueTermsMutable())";
  let multiplyAdds = "getMatrix().getType().elements()";
}

def Nn_GemmOp : Nn_ComputeOp<"gemm", [AttrSizedOperandSegments, Nn_FromWeights<"matrix">]> {
  let summary = "activation(input · matrixᵀ + bias + residual) · gate, over all tokens at once";
  let description = "A `gate` needs an activation, and excludes a residual.";
  let arguments = (ins Nn_Tensor:$input, Nn_Tensor:$matrix, Optional<Nn_Tensor>:$bias, Optional<Nn_Tensor>:$residual,
                       Optional<Nn_Tensor>:$gate, OptionalAttr<Nn_Activation>:$activation);
  let assemblyFormat = [{
    $input `by` $matrix (`bias` $bias^)? (`residual` $residual^)? (`gate` $gate^)? attr-dict `:`
    functional-type(operands, results)
  }];
  let accessPattern = "AccessPattern(getResult()).as_fusion_barrier()";
  let inPlaceOperands = "get_operands(getResidualMutable())";
  let multiplyAdds = "getMatrix().getType().elements()";
}

def Nn_NormalizeOp : Nn_ComputeOp<"normalize", [Nn_Rescaling]> {
  let summary = "Normalizes each token's features as `kind` specifies, then applies `norm_scale` and `norm_bias`";
  let arguments = (ins Nn_Tensor:$input, Nn_Tensor:$norm_scale, Optional<Nn_Tensor>:$norm_bias, Nn_Norm:$kind,
                       Nn_Real:$epsilon);
  let accessPattern = "AccessPattern(getResult())";
  let operandsToSlice = "filter_by_axis(axis, {&getInputMutable()})";
}

def Nn_StandardizeOp : Nn_ComputeOp<"standardize", [Nn_Rescaling]> {
  let summary = "(input − mean) / √(variance + epsilon) · norm_scale + norm_bias, with the `moments` of an nn.moments";
  let arguments = (ins Nn_Tensor:$input, Nn_Tensor:$moments, Nn_Tensor:$norm_scale, Nn_Tensor:$norm_bias, Nn_Real:$epsilon);
  let accessPattern = "AccessPattern(getResult())";
  let inPlaceOperands = "{&getInputMutable()}";
}

def Nn_SoftmaxOp : Nn_ElementwiseOp<"softmax"> {
  let summary = "Softmax over each token's features";
  let arguments = (ins Nn_Tensor:$input);
}

def Nn_LookupOp : Nn_ComputeOp<"lookup", [Nn_FromWeights<"table">]> {
  let summary = "Gathers the table's row for each index";
  let arguments = (ins Nn_Tensor:$indices, Nn_Tensor:$table);
  let accessPattern = "AccessPattern(getResult())";
  let operandsToSlice = "{&getIndicesMutable()}";
}

def Nn_ActivationOp : Nn_ElementwiseOp<"activation"> {
  let arguments = (ins Nn_Tensor:$input, Nn_Activation:$kind);
}

def Nn_AddOp : Nn_ElementwiseOp<"add"> {
  let arguments = (ins Variadic<Nn_Tensor>:$terms);
}

def Nn_MultiplyOp : Nn_ElementwiseOp<"multiply", [Nn_Rescaling]> {
  let arguments = (ins Nn_Tensor:$left, Nn_Tensor:$right);
}

def Nn_CopyOp : Nn_ElementwiseOp<"copy"> {
  let summary = "The identity, whose result can be assigned another buffer or element type";
  let arguments = (ins Nn_Tensor:$input);
}

def Nn_ConcatOp : Nn_ComputeOp<"concat", [Nn_Rearrangement, AttrSizedOperandSegments]> {
  let summary = "Concatenates along any axis. The operands broadcast along the others.";
  let description = "`positions` is a fused nn.add of a parameter. It exists only after hoist-weights.";
  let arguments = (ins Variadic<Nn_Tensor>:$parts, Optional<Nn_Tensor>:$positions, Nn_Int:$axis,
                       DefaultValuedOptionalStrAttr<StrAttr, "">:$axis_name);
  let builders = [OpBuilder<(ins "::mlir::ValueRange":$parts, "int64_t":$axis, "::llvm::StringRef":$axis_name), [{
    build($_builder, $_state, parts, ::mlir::Value(), axis, axis_name);
  }]>];
  let assemblyFormat = "$parts (`plus` $positions^)? attr-dict `:` functional-type(operands, results)";
  let declarations = "bool joins_tokens() { return getAxis() + 1 < getType().rank(); }";
  let accessPattern = "joins_tokens() ? AccessPattern(getResult()).full_rows(getAxis()).as_fusion_barrier() : AccessPattern(getResult())";
}

def Nn_SeparationOp : Nn_ComputeOp<"separation"> {
  let summary = "ln(|left − right| + 1) of integers";
  let arguments = (ins Nn_Tensor:$left, Nn_Tensor:$right);
  let accessPattern = "AccessPattern(getResult())";
}

def Nn_SinusoidOp : Nn_ComputeOp<"sinusoid"> {
  let summary = "Sines, then cosines, of position · frequency from column `first` of `width`; zeros elsewhere";
  let arguments = (ins Nn_Tensor:$positions, Nn_Tensor:$frequencies, Nn_Int:$first, Nn_Int:$width);
  let accessPattern = "AccessPattern(getResult())";
}

def Nn_FirstOnlyOp : Nn_ComputeOp<"first_only"> {
  let summary = "Zero-pads an axis of size 1 to `extent`";
  let arguments = (ins Nn_Tensor:$input, Nn_Int:$axis, Nn_Axis:$extent);
  // The kernel takes the index along its axis as a scalar argument.
  let accessPattern = "AccessPattern(getResult()).rows_not_along(getAxis())";
}

//===- Ops across tokens ----------------------------------------------------------------------===//

def Nn_PatchesOp : Nn_ComputeOp<"patches", [Nn_RawEmbedding]> {
  let summary = "[batch, channels · height, width] to [batch, patches, (channel, row, column)]";
  let description = "Pixels beyond the last full patch are dropped.";
  let arguments = (ins Nn_Tensor:$image, Nn_Int:$channels, Nn_Int:$patch_height, Nn_Int:$patch_width);
  let accessPattern = "AccessPattern(getResult()).full_rows(1).as_fusion_barrier()";
}

// An op that scores queries against keys. Its options apply in this order:
//  - `norm` normalizes each head of both, with a scale and a bias that the heads share.
//  - `angles` rotate each pair of adjacent features in a head. A row has a sine and a cosine per pair.
//  - `relative_bias` adds a term that depends on the offset between the two tokens. The trailing tokens form
//    `grid`. Each head has the entries that RelativePositions describes in runtime/ops.h.
class Nn_ScoringOp<string mnemonic, dag own_arguments, string syntax>
    : Nn_ComputeOp<mnemonic, [Nn_MultiHead, AttrSizedOperandSegments]> {
  let arguments = !con(own_arguments, (ins
      Optional<Nn_Tensor>:$query_norm_scale, Optional<Nn_Tensor>:$query_norm_bias, Optional<Nn_Tensor>:$key_norm_scale,
      Optional<Nn_Tensor>:$key_norm_bias, OptionalAttr<Nn_Norm>:$norm, OptionalAttr<Nn_Real>:$epsilon,
      Optional<Nn_Tensor>:$query_angles, Optional<Nn_Tensor>:$key_angles,
      Optional<Nn_Tensor>:$relative_bias, OptionalAttr<DenseI64ArrayAttr>:$grid, OptionalAttr<Nn_Mask>:$mask));
  let assemblyFormat = syntax # [{
    (`norm_scales` $query_norm_scale^ `and` $key_norm_scale)? (`norm_biases` $query_norm_bias^ `and` $key_norm_bias)?
    (`angles` $query_angles^ `and` $key_angles)? (`bias` $relative_bias^)? attr-dict `:`
    functional-type(operands, results)
  }];
}

def Nn_AttentionOp : Nn_ScoringOp<"attention",
    (ins Nn_Tensor:$query, Nn_Tensor:$key, Nn_Tensor:$value, Nn_Int:$axis, Nn_Int:$heads, Nn_Real:$scale,
         OptionalAttr<Nn_Int>:$across, OptionalAttr<Nn_Tie>:$tie),
    "$query `,` $key `,` $value"> {
  let summary = "Softmax attention along `axis`";
  let description = [{
    With `across`, the sequences along that second axis share one score matrix: the sum of their scores,
    divided by the square root of their count if `tie` is even.
  }];
  let accessPattern = "AccessPattern(getResult()).full_rows(getAxis()).full_extent(getAcross().value_or(getAxis()))";
  // A bias and a mask are indexed by the query's position, which a slice would change.
  let operandsToSlice = "axis == getAxis() && !getRelativeBias() && !getMask() ? get_query_operands(*this) : Operands()";
  let multiplyAdds = "2 * getKey().getType().size(getAxis()) * getType().width()";
}

def Nn_AttentionMapOp : Nn_ScoringOp<"attention_map",
    (ins Nn_Tensor:$query, Nn_Tensor:$key, Nn_Int:$axis, Nn_Int:$heads, Nn_Real:$scale), "$query `,` $key"> {
  let summary = "Attention's probabilities: `axis` becomes (head, query), and the features are the keys";
  let accessPattern = "AccessPattern(getResult()).full_rows(getAxis()).as_fusion_barrier()";
  let multiplyAdds = "getType().width() * getKey().getType().width() / getHeads()";
}

def Nn_WeighSequencesOp : Nn_ComputeOp<"weigh_sequences", [Nn_MultiHead]> {
  let summary = "input · softmax over `axis` of (scale · probe·key), for each head";
  let arguments = (ins Nn_Tensor:$input, Nn_Tensor:$probe, Nn_Tensor:$key, Nn_Int:$axis, Nn_Int:$heads, Nn_Real:$scale);
  let accessPattern = "AccessPattern(getInput()).full_extent(getAxis())";
}

def Nn_PerformerContextOp : Nn_ComputeOp<"performer_context", [Nn_MultiHead, Nn_FromWeights<"projection">]> {
  let summary = "Sums φ(key)ᵀ · [value, 1] along `axis`, for each head. `projection` is [features, head width].";
  let arguments = (ins Nn_Tensor:$key, Nn_Tensor:$value, Nn_Tensor:$projection, Nn_Int:$axis, Nn_Int:$heads, Nn_Features:$kind);
  let accessPattern = [{
    is_pointwise(getKindAttr().to_runtime()) ? AccessPattern(getKey()).rows_along(getAxis()).sum(getAxis())
                                             : AccessPattern(getKey()).full_rows(getAxis())
  }];
  let multiplyAdds = "2 * getHeads() * getProjection().getType().elements()";
}

def Nn_PerformerReadOp : Nn_ComputeOp<"performer_read", [Nn_MultiHead, Nn_FromWeights<"projection">]> {
  let summary = "φ(query) · context, divided by its last column";
  let arguments = (ins Nn_Tensor:$query, Nn_Tensor:$context_state, Nn_Tensor:$projection, Nn_Int:$axis, Nn_Int:$heads,
                       Nn_Features:$kind);
  let accessPattern = "AccessPattern(getResult()).rows_along(getAxis())";
  let operandsToSlice = "axis == getAxis() ? Operands{&getQueryMutable()} : Operands()";
  let multiplyAdds = "2 * getHeads() * getProjection().getType().elements()";
}

def Nn_ReduceMeanOp : Nn_ComputeOp<"reduce_mean"> {
  let arguments = (ins Nn_Tensor:$input, Nn_Int:$axis);
  let accessPattern = "AccessPattern(getInput()).sum(getAxis())";
}

def Nn_ReduceSumOp : Nn_ComputeOp<"reduce_sum"> {
  let arguments = (ins Nn_Tensor:$input, Nn_Int:$axis);
  let accessPattern = "AccessPattern(getInput()).sum(getAxis())";
}

def Nn_MomentsOp : Nn_ComputeOp<"moments"> {
  let summary = "The means of the features along `axis`, and then their variances";
  let description = [{
    With `merges`, each token holds the moments of a group, and the groups have equal sizes.
  }];
  let arguments = (ins Nn_Tensor:$input, Nn_Int:$axis, UnitAttr:$merges);
  let accessPattern = "AccessPattern(getInput()).full_rows(getAxis())";
}

def Nn_SoftmaxPoolOp : Nn_ComputeOp<"softmax_pool", [Nn_OnlineReducible]> {
  let summary = "Sums along `axis`, weighted by the softmax of `scores`";
  let arguments = (ins Nn_Tensor:$input, Nn_Tensor:$scores, Nn_Int:$axis);
  let declarations = "int64_t get_state_width() { return 2; }";  // the running maximum and sum
  let accessPattern = "AccessPattern(getInput()).sum(getAxis())";
}

//===- Ops on feature maps --------------------------------------------------------------------===//
// Their tensors are feature maps: [batch, sequences, rows, features]. A kernel takes a sample's full feature
// maps, and partitions the work itself.

class Nn_FeatureMapOp<string mnemonic, list<Trait> traits = []> : Nn_ComputeOp<mnemonic, traits> {
  let accessPattern = "AccessPattern(getResult()).full_rows(2).full_extent(1)";
}

def Nn_ConvolutionOp : Nn_FeatureMapOp<"convolution", [Nn_FromWeights<"filter">]> {
  let summary = "3×3 convolution with zero padding. `filter` is [outputs, (sequence, row, input)].";
  let arguments = (ins Nn_Tensor:$input, Nn_Tensor:$filter, Nn_Int:$dilation);
  let multiplyAdds = "getFilter().getType().elements()";
}

def Nn_OuterProductOp : Nn_FeatureMapOp<"outer_product", [Nn_FromWeights<"matrix">]> {
  let summary = "For each pair (i, j) of rows: left[i] ⊗ right[j], reduced over the sequences, normed and projected";
  let description = [{
    `norm` is empty, or holds the scale and the bias of a LayerNorm. The projection is fused, since its
    input is too large to materialize. If the op is `symmetric`, its two operands are the same value, and
    the norm's scale and bias are uniform.
  }];
  let arguments = (ins Nn_Tensor:$left, Nn_Tensor:$right, Nn_Tensor:$matrix, Nn_Tensor:$bias, Variadic<Nn_Tensor>:$norm,
                       Nn_Reduction:$reduction, OptionalAttr<Nn_Real>:$epsilon, UnitAttr:$symmetric);
  let multiplyAdds = "(getLeft().getType().size(1) + getType().width()) * getMatrix().getType().width()";
}

def Nn_TiedMapOp : Nn_FeatureMapOp<"tied_map", [Nn_MultiHead]> {
  let summary = "The probabilities of attention along the rows, tied across the sequences: [batch, query, key, head]";
  let arguments = (ins Nn_Tensor:$query, Nn_Tensor:$key, Nn_Int:$heads, Nn_Real:$scale, Nn_Tie:$tie);
  let multiplyAdds = "getKey().getType().size(1) * getKey().getType().width()";
}

def Nn_GivenAttentionOp : Nn_FeatureMapOp<"given_attention", [Nn_MultiHead]> {
  let summary = "Attention along the rows of every sequence, with precomputed `scores` of [batch, query, key, head]";
  let arguments = (ins Nn_Tensor:$scores, Nn_Tensor:$value, Nn_Given:$given);
  let multiplyAdds = "getType().size(2) * getType().width()";
}

//===- Structure ------------------------------------------------------------------------------===//

class Nn_RegionOp<string mnemonic, list<Trait> traits = []>
    : Op<Nn_Dialect, mnemonic, !listconcat([RecursiveMemoryEffects, SingleBlock], traits)> {
  let results = (outs Variadic<Nn_Tensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let hasRegionVerifier = 1;
}

def Nn_RepeatOp : Nn_RegionOp<"repeat"> {
  let summary = "Runs its body for `count` blocks from index `first`, passing each block's results to the next";
  let arguments = (ins Variadic<Nn_Tensor>:$inputs, Nn_Int:$first, Nn_Int:$count);
  let assemblyFormat = "$inputs `from` $first `times` $count attr-dict `:` functional-type(operands, results) $region";
}

def Nn_StepOp : Nn_RegionOp<"step", [Nn_Group]> {
  let summary = "Fused ops over the tokens of `domain`, which run as independent tasks";
  let description = [{
    A task has at most `tile` rows along the axis `rows`, or all of them with `full_sequences`. With `flat`,
    rows are flattened over all axes. A task has the full extent of the axis `across`, and one index of each
    other axis. `max_partitions` and `temporary` are as in plan.step.
  }];
  let arguments = (ins StrAttr:$purpose, Nn_Axes:$domain, OptionalAttr<Nn_Int>:$rows, OptionalAttr<Nn_Int>:$across,
                       UnitAttr:$flat, UnitAttr:$full_sequences, Nn_Int:$tile, Nn_Int:$max_partitions, Nn_Int:$temporary);
  let assemblyFormat = [{
    $purpose `over` $domain (`rows` $rows^)? (`across` $across^)? (`flat` $flat^)? (`full_sequences` $full_sequences^)?
    `tile` $tile `max_partitions` $max_partitions `temporary` $temporary attr-dict-with-keyword $region (`:` qualified(type($results))^)?
  }];
}

def Nn_ChunkLoopOp : Nn_RegionOp<"chunk_loop", [Nn_Group, HasParent<"StepOp">]> {
  let summary = "Ops that process a task's sequence one tile of rows at a time";
  let assemblyFormat = "attr-dict-with-keyword $region (`:` qualified(type($results))^)?";
}

def Nn_OnlineReductionOp : Nn_RegionOp<"online_reduction", [Nn_Group]> {
  let summary = "Steps that run for one index of `axis` at a time, and end in an OnlineReducible op along it";
  let arguments = (ins Nn_Int:$axis);
  let assemblyFormat = "`along` $axis attr-dict-with-keyword $region `:` qualified(type($results))";
}

def Nn_YieldOp : Op<Nn_Dialect, "yield", [Pure, Terminator,
                                          ParentOneOf<["InitializerOp", "RepeatOp", "StepOp", "ChunkLoopOp", "OnlineReductionOp"]>]> {
  let arguments = (ins Variadic<Nn_Tensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` qualified(type($values)))?";
}
