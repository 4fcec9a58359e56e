// One op for each runtime kernel. An op's definition is also the kernel's signature:
//
//   mnemonic<constants...>(task, operands..., scalars...)
include "compiler/dialect/plan/Base.td"

def Plan_Kernel : OpInterface<"Kernel"> {
  let cppNamespace = "::diecast::plan";
  let description = "A call of the runtime's function of the same name";
  let methods = [
    InterfaceMethod<"Its template arguments", "::llvm::SmallVector<::mlir::NamedAttribute>", "constants">,
    InterfaceMethod<"Its arguments after the operands", "::llvm::SmallVector<::mlir::NamedAttribute>", "scalars">,
    InterfaceMethod<"A short description: 'norm, linear 768 to 3072, gelu'", "std::string", "describe">];
  let verify = [{
    if ($_op->getParentOfType<StepOp>()) return ::mlir::success();
    return $_op->emitOpError("must be within a step");
  }];
}

def Plan_SelfLaunching : OpInterface<"SelfLaunching"> {
  let cppNamespace = "::diecast::plan";
  let description = "A kernel that partitions and launches its own work. It takes all rows of its step, and no task.";
}

//===- The kinds of operands ------------------------------------------------------------------===//

// In `format`, @ is replaced by the operand's name.
class Plan_Operand<TypeConstraint type, list<OpVariableDecorator> effects, string syntax = "`@` `(` $@ `)`">
    : Arg<type, "", effects> {
  string format = syntax;
}

// Accumulators whose layout is private to a kernel.
def Plan_KernelState : Resource<"::diecast::plan::KernelState">;

def Plan_Out : Plan_Operand<Plan_Rows, [MemWrite]>;
def Plan_InOut : Plan_Operand<Plan_Rows, [MemRead, MemWrite]>;
def Plan_In : Plan_Operand<Plan_Rows, [MemRead]>;
def Plan_Ins : Plan_Operand<Variadic<Plan_Rows>, [MemRead], "(`@` `(` $@^ `)`)?">;
def Plan_OptionalIn : Plan_Operand<Optional<Plan_Rows>, [MemRead], "(`@` `(` $@^ `)`)?">;
def Plan_StateIn : Plan_Operand<Plan_Rows, [MemRead<Plan_KernelState>]>;
def Plan_StateInOut : Plan_Operand<Plan_Rows, [MemRead<Plan_KernelState>, MemWrite<Plan_KernelState>]>;
def Plan_Packed : Plan_Operand<Nn_Tensor, [MemRead], "`@` `(` $@ `:` qualified(type($@)) `)`">;
def Plan_OptionalPacked : Plan_Operand<Optional<Nn_Tensor>, [MemRead], "(`@` `(` $@^ `:` qualified(type($@)) `)`)?">;
def Plan_AtIndex : Plan_Operand<Index, []>;
def Plan_AtRange : Plan_Operand<Plan_Range, []>;

//===- Verifiers and generated methods --------------------------------------------------------===//

class Plan_Requires<string what, code condition> : PredOpTrait<what, CPred<condition>>;

// "norm_scale" gives "getNormScale()".
class Plan_Getter<string name> {
  defvar letters = !foreach(i, !range(26), !substr("abcdefghijklmnopqrstuvwxyz", i, 1));
  string call = !foldl("get_" # name, letters, text, letter, !subst("_" # letter, !toupper(letter), text)) # "()";
}

// For the named operands, each of which may be optional or variadic.
class Plan_OneWidth<list<string> names>
    : Plan_Requires<!interleave(names, ", ") # " have the same width",
                    "have_one_width({" # !interleave(!foreach(name, names, "get_rows(" # Plan_Getter<name>.call # ")"), ", ") # "})">;

class Plan_Multiplies<string out, string input, string matrix>
    : Plan_Requires<matrix # " is [the width of " # out # ", the width of " # input # "]",
                    "multiplies($" # out # ", $" # input # ", $" # matrix # ")">;

class Plan_HasHeads<string rows>
    : Plan_Requires<"its heads divide the width of " # rows, "getHeads() > 0 && get_width($" # rows # ") % getHeads() == 0">;

class Plan_FitsProjection<string rows>
    : Plan_Requires<"projection is as wide as a head of " # rows, "get_width($projection) * getHeads() == get_width($" # rows # ")">;

class Plan_NamesIn<dag named> {
  list<string> names = !foreach(i, !range(!size(named)), !getdagname(named, i));
  string attributes = "get_named_attributes(*this, {" # !interleave(!foreach(name, names, "\"" # name # "\""), ", ") # "})";
}

class Plan_KernelOp<string mnemonic, list<Trait> traits = []>
    : Op<Plan_Dialect, mnemonic, !listconcat([DeclareOpInterfaceMethods<Plan_Kernel>], traits)> {
  dag operands = ?;  // the first is the output
  dag constants = (ins);  // only the last may be optional
  dag scalars = (ins);
  code phrase = "\"" # !subst("_", " ", mnemonic) # "\"";

  let arguments = !con(operands, constants, scalars);
  let assemblyFormat = !interleave(!foreach(i, !range(!size(operands)),
      !subst("@", !getdagname(operands, i), !getdagarg<Plan_Operand>(operands, i).format)), " ") # " attr-dict";
  let extraClassDefinition =
      "::llvm::SmallVector<::mlir::NamedAttribute> $cppClass::constants() { return " # Plan_NamesIn<constants>.attributes # "; }\n" #
      "::llvm::SmallVector<::mlir::NamedAttribute> $cppClass::scalars() { return " # Plan_NamesIn<scalars>.attributes # "; }\n" #
      "std::string $cppClass::describe() { return " # phrase # "; }\n";
}

//===- GEMMs ----------------------------------------------------------------------------------===//

def Plan_LinearOp : Plan_KernelOp<"linear", [Plan_Multiplies<"out", "input", "matrix">, Plan_OneWidth<["out", "epilogue_terms"]>]> {
  let summary = "activation(input · matrixᵀ + epilogue_terms)";
  let operands = (ins Plan_Out:$out, Plan_In:$input, Plan_Packed:$matrix, Plan_Ins:$epilogue_terms);
  let constants = (ins OptionalAttr<Nn_Activation>:$activation);
  let phrase = "format_gemm(getInput(), getMatrix()) + format_sum(getEpilogueTerms()) + format_activation(getActivation())";
}

def Plan_GemmOp : Plan_KernelOp<"gemm", [Plan_SelfLaunching, AttrSizedOperandSegments, Plan_Multiplies<"out", "input", "matrix">,
                                               Plan_OneWidth<["out", "bias", "residual"]>]> {
  let summary = "activation(input · matrixᵀ + bias + residual), as a launch of its own";
  let operands = (ins Plan_Out:$out, Plan_In:$input, Plan_Packed:$matrix, Plan_OptionalPacked:$bias,
                      Plan_OptionalIn:$residual);
  let constants = (ins OptionalAttr<Nn_Activation>:$activation);
  let phrase = [{ format_gemm(getInput(), getMatrix()) + (getResidual() ? ", add" : "") + format_activation(getActivation()) }];
}

def Plan_GatedGemmOp : Plan_KernelOp<"gated_gemm", [Plan_SelfLaunching, Plan_Multiplies<"out", "input", "matrix">,
                                                    Plan_OneWidth<["out", "gate", "bias"]>]> {
  let summary = "activation(input · matrixᵀ + bias) · gate, as a launch of its own";
  let operands = (ins Plan_Out:$out, Plan_In:$gate, Plan_In:$input, Plan_Packed:$matrix, Plan_OptionalPacked:$bias);
  let constants = (ins Nn_Activation:$activation);
  let phrase = [{ format_gemm(getInput(), getMatrix()) + format_activation(getActivation()) + ", multiply" }];
}

def Plan_FeedForwardOp : Plan_KernelOp<"feed_forward", [
    Plan_Multiplies<"bias", "input", "up">, Plan_Multiplies<"out", "bias", "down">, Plan_OneWidth<["out", "epilogue_terms"]>]> {
  let summary = "activation(input · upᵀ + bias) · downᵀ + epilogue_terms. The matrices stream through `stages`.";
  let operands = (ins Plan_Out:$out, Plan_In:$input, Plan_Packed:$up, Plan_In:$bias, Plan_Packed:$down,
                      Plan_StateInOut:$stages, Plan_Ins:$epilogue_terms);
  let constants = (ins Nn_Activation:$activation);
  let phrase = [{ "feed forward" + format_activation(getActivation()) }];
}

//===- Within a token -------------------------------------------------------------------------===//

def Plan_NormalizeOp : Plan_KernelOp<"normalize", [
    Plan_OneWidth<["out", "input"]>, Plan_Requires<"input is a plan.normed", "getInput().getDefiningOp<NormedOp>()">]> {
  let operands = (ins Plan_Out:$out, Plan_In:$input);
  let phrase = [{ nn::stringifyNorm(getInput().getDefiningOp<NormedOp>().getKind()).str() + " norm" }];
}

def Plan_StandardizeOp : Plan_KernelOp<"standardize", [
    Plan_OneWidth<["out", "input", "norm_scale", "norm_bias"]>, Plan_Requires<"moments are twice as wide as out", "get_width($moments) == 2 * get_width($out)">]> {
  let operands = (ins Plan_Out:$out, Plan_In:$input, Plan_In:$moments, Plan_In:$norm_scale, Plan_In:$norm_bias);
  let scalars = (ins Nn_Real:$epsilon);
}

def Plan_SoftmaxOp : Plan_KernelOp<"softmax", [Plan_OneWidth<["out", "input"]>]> {
  let operands = (ins Plan_Out:$out, Plan_In:$input);
}

def Plan_LookupOp : Plan_KernelOp<"lookup", [Plan_OneWidth<["out", "table"]>]> {
  let operands = (ins Plan_Out:$out, Plan_In:$indices, Plan_In:$table);
}

def Plan_AddOp : Plan_KernelOp<"add", [
    Plan_OneWidth<["out", "terms"]>, Plan_Requires<"it has a term", "!getTerms().empty()">]> {
  let summary = "activation(the sum of the terms)";
  let operands = (ins Plan_Out:$out, Plan_Ins:$terms);
  let constants = (ins OptionalAttr<Nn_Activation>:$activation);
  let phrase = [{ getActivation() ? get_name(*getActivation()) : "add" }];
}

def Plan_MultiplyOp : Plan_KernelOp<"multiply", [Plan_OneWidth<["out", "left", "right"]>]> {
  let operands = (ins Plan_Out:$out, Plan_In:$left, Plan_In:$right);
}

def Plan_CopyOp : Plan_KernelOp<"copy", [Plan_OneWidth<["out", "input"]>]> {
  let operands = (ins Plan_Out:$out, Plan_In:$input);
}

def Plan_FirstOnlyOp : Plan_KernelOp<"first_only", [Plan_OneWidth<["out", "input"]>]> {
  let summary = "A copy where `index` is zero, and zeros elsewhere";
  let operands = (ins Plan_Out:$out, Plan_In:$input, Plan_AtIndex:$index);
}

def Plan_SeparationOp : Plan_KernelOp<"separation", [Plan_OneWidth<["out", "left", "right"]>]> {
  let operands = (ins Plan_Out:$out, Plan_In:$left, Plan_In:$right);
}

def Plan_SinusoidOp : Plan_KernelOp<"sinusoid", [
    Plan_Requires<"out has two columns for each frequency", "getFirst() + 2 * get_width($frequencies) <= get_width($out)">]> {
  let operands = (ins Plan_Out:$out, Plan_In:$positions, Plan_In:$frequencies);
  let constants = (ins Nn_Int:$first);
}

//===- Across tokens --------------------------------------------------------------------------===//

def Plan_PatchesOp : Plan_KernelOp<"patches", [
    Plan_Requires<"out is as wide as a patch of each channel",
                  "getHeight() > 0 && getWidth() > 0 && get_width($out) % (getHeight() * getWidth()) == 0">]> {
  let operands = (ins Plan_Out:$out, Plan_In:$image);
  let constants = (ins Nn_Int:$height, Nn_Int:$width);
}

def Plan_AttentionOp : Plan_KernelOp<"attention", [Plan_OneWidth<["out", "query", "key", "value"]>, Plan_HasHeads<"out">]> {
  let operands = (ins Plan_Out:$out, Plan_In:$query, Plan_In:$key, Plan_In:$value, Plan_OptionalIn:$bias);
  let constants = (ins Nn_Int:$heads, OptionalAttr<Nn_Mask>:$mask);
  let scalars = (ins Nn_Real:$scale);
  let phrase = [{ format_scoring(*this, getMask() ? "causal attention" : "attention") }];
}

def Plan_Int16AttentionOp : Plan_KernelOp<"int16_attention", [
    Plan_OneWidth<["out", "query", "key", "value"]>, Plan_HasHeads<"out">]> {
  let summary = "Attention that may quantize the operands of its two GEMMs to int16";
  let operands = (ins Plan_Out:$out, Plan_In:$query, Plan_In:$key, Plan_In:$value, Plan_OptionalIn:$bias);
  let constants = (ins Nn_Int:$heads);
  let scalars = (ins Nn_Real:$scale);
  let phrase = [{ format_scoring(*this, "attention in int16") }];
}

def Plan_TiedAttentionOp : Plan_KernelOp<"tied_attention", [
    Plan_OneWidth<["out", "query", "key", "value"]>, Plan_HasHeads<"out">]> {
  let operands = (ins Plan_Out:$out, Plan_In:$query, Plan_In:$key, Plan_In:$value);
  let constants = (ins Nn_Int:$heads, Nn_Tie:$tie);
  let scalars = (ins Nn_Real:$scale);
}

def Plan_AttentionMapOp : Plan_KernelOp<"attention_map", [Plan_OneWidth<["query", "key"]>, Plan_HasHeads<"query">]> {
  let operands = (ins Plan_Out:$out, Plan_In:$query, Plan_In:$key, Plan_OptionalIn:$bias);
  let constants = (ins Nn_Int:$heads, OptionalAttr<Nn_Mask>:$mask);
  let scalars = (ins Nn_Real:$scale);
  let phrase = [{ format_scoring(*this, getMask() ? "causal attention map" : "attention map") }];
}

def Plan_WeighSequencesOp : Plan_KernelOp<"weigh_sequences", [Plan_OneWidth<["out", "input", "probe", "key"]>, Plan_HasHeads<"out">]> {
  let operands = (ins Plan_Out:$out, Plan_In:$input, Plan_In:$probe, Plan_In:$key);
  let constants = (ins Nn_Int:$heads);
  let scalars = (ins Nn_Real:$scale);
}

def Plan_PerformerContextOp : Plan_KernelOp<"performer_context", [Plan_OneWidth<["key", "value"]>, Plan_FitsProjection<"key">]> {
  let summary = "Accumulates a chunk of a sequence into its context, which the first chunk resets";
  let operands = (ins Plan_StateInOut:$out, Plan_In:$key, Plan_In:$value, Plan_Packed:$projection, Plan_AtRange:$chunk);
  let constants = (ins Nn_Int:$heads, Nn_Features:$kind);
  let scalars = (ins Nn_Axis:$sequence);
  let phrase = [{ "performer context" + format_precision(getProjection()) }];
}

def Plan_PerformerReadOp : Plan_KernelOp<"performer_read", [Plan_OneWidth<["out", "query"]>, Plan_FitsProjection<"query">]> {
  let operands = (ins Plan_Out:$out, Plan_In:$query, Plan_StateIn:$state, Plan_Packed:$projection);
  let constants = (ins Nn_Int:$heads, Nn_Features:$kind);
  let phrase = [{ "performer read" + format_precision(getProjection()) }];
}

def Plan_ReduceMeanOp : Plan_KernelOp<"reduce_mean", [Plan_OneWidth<["out", "input"]>]> {
  let operands = (ins Plan_Out:$out, Plan_In:$input);
}

def Plan_ReduceSumOp : Plan_KernelOp<"reduce_sum", [Plan_OneWidth<["out", "input"]>]> {
  let operands = (ins Plan_Out:$out, Plan_In:$input);
}

def Plan_MomentsOp : Plan_KernelOp<"moments", [Plan_Requires<"out is twice as wide as input", "get_width($out) == 2 * get_width($input)">]> {
  let operands = (ins Plan_Out:$out, Plan_In:$input);
}

def Plan_MergeMomentsOp : Plan_KernelOp<"merge_moments", [Plan_OneWidth<["out", "input"]>]> {
  let operands = (ins Plan_Out:$out, Plan_In:$input);
}

def Plan_SoftmaxPoolOp : Plan_KernelOp<"softmax_pool", [Plan_OneWidth<["out", "input"]>]> {
  let operands = (ins Plan_Out:$out, Plan_In:$input, Plan_In:$scores);
}

def Plan_OnlineSoftmaxPoolOp : Plan_KernelOp<"online_softmax_pool", [
    Plan_OneWidth<["out", "input"]>, Plan_Requires<"state has two columns", "get_width($state) == 2">]> {
  let summary = "Accumulates sequence `index` into the pool, so that only one sequence is live at a time";
  let operands = (ins Plan_InOut:$out, Plan_In:$input, Plan_In:$scores, Plan_StateInOut:$state, Plan_AtIndex:$index);
  let phrase = [{ "softmax pool" }];
}

//===- On feature maps ------------------------------------------------------------------------===//

def Plan_ConvolutionOp : Plan_KernelOp<"convolution", [
    Plan_Requires<"filter is [the width of out, 9 times that of input]",
                  "nn::get_type($filter).size(0) == get_width($out) && get_width($filter) == 9 * get_width($input)">]> {
  let operands = (ins Plan_Out:$out, Plan_In:$input, Plan_Packed:$filter);
  let constants = (ins Nn_Int:$dilation);
  let phrase = [{ fmt::format("3×3 convolution {} to {}{}", get_width(getInput()), get_width(getOut()), format_precision(getFilter())) }];
}

def Plan_OuterProductOp : Plan_KernelOp<"outer_product", [
    Plan_OneWidth<["out", "bias"]>,
    Plan_Requires<"matrix has one column per element of the outer product", "get_width($matrix) == get_width($left) * get_width($right)">]> {
  let operands = (ins Plan_Out:$out, Plan_In:$left, Plan_In:$right, Plan_Packed:$matrix, Plan_In:$bias, Plan_Ins:$norm);
  let constants = (ins Nn_Reduction:$reduction);
  let scalars = (ins OptionalAttr<Nn_Real>:$epsilon);
  let phrase = [{ (getEpsilon() ? "outer product, norm, " : "outer product, ") + format_gemm(getLeft(), getMatrix()) }];
}

def Plan_TiedMapOp : Plan_KernelOp<"tied_map", [Plan_OneWidth<["query", "key"]>]> {
  let summary = "Each feature of `out` is a head";
  let operands = (ins Plan_Out:$out, Plan_In:$query, Plan_In:$key);
  let constants = (ins Nn_Tie:$tie);
  let scalars = (ins Nn_Real:$scale);
}

def Plan_GivenAttentionOp : Plan_KernelOp<"given_attention", [Plan_OneWidth<["out", "value"]>]> {
  let summary = "Each feature of `scores` is a head";
  let operands = (ins Plan_Out:$out, Plan_In:$scores, Plan_In:$value);
  let constants = (ins Nn_Given:$given);
}
