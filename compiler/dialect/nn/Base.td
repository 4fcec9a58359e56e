// The types and attributes of the nn dialect, which specifies what a model computes.
#ifndef DIECAST_NN_BASE_TD
#define DIECAST_NN_BASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Nn_Dialect : Dialect {
  let name = "nn";
  let cppNamespace = "::diecast::nn";
  let description = [{
    A model is a module with one function and any number of constant initializers. A tensor's last axis
    holds a token's features, and the other axes index tokens. Ops preserve the rank: a reduced axis remains
    with size 1. Operands broadcast along axes of size 1, and a tensor of rank 1 broadcasts over all tokens.
  }];
  // On each argument and result of the function.
  let discardableAttrs = (ins "::diecast::nn::TensorSpecAttr":$spec);
  let extraClassDeclaration = "void add_ops();";
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

def Nn_Axis : AttrDef<Nn_Dialect, "Axis"> {
  let summary = "`64`, `tokens 197`, or `residues max 400` for a dynamic dimension";
  let mnemonic = "axis";
  let parameters = (ins "int64_t":$size, StringRefParameter<>:$name, "bool":$bounded);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    bool is_unit() const { return getSize() == 1 && !getBounded(); }
  }];
}

def Nn_Axes : ArrayOfAttr<Nn_Dialect, "Axes", "axes", "::diecast::nn::AxisAttr"> {
  let assemblyFormat = ?;
  let constBuilderCall = "$_builder.getAttr<::diecast::nn::AxesAttr>($0)";
  let hasCustomAssemblyFormat = 1;
}

def Nn_Tensor : TypeDef<Nn_Dialect, "Tensor"> {
  let mnemonic = "tensor";
  let parameters = (ins ArrayRefParameter<"AxisAttr">:$axes, "::mlir::Type":$element);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    int rank() const { return static_cast<int>(getAxes().size()); }
    int64_t size(int64_t axis) const { return getAxes()[axis].getSize(); }
    int64_t width() const { return getAxes().back().getSize(); }
    ::llvm::ArrayRef<AxisAttr> tokens() const { return getAxes().drop_back(); }
    // With every dynamic dimension at its bound.
    int64_t elements() const;
    TensorType with_axis(int index, AxisAttr axis) const;
    TensorType with_size(int index, int64_t size) const;
    TensorType with_width(int64_t size) const { return with_size(rank() - 1, size); }
    TensorType with_element(::mlir::Type type) const { return get(getContext(), getAxes(), type); }
  }];
}

def Nn_TensorSpec : AttrDef<Nn_Dialect, "TensorSpec"> {
  let summary = "A model input or output, with the name and the shape that callers see";
  let description = "The values of an index input must be in [0, `limit`).";
  let mnemonic = "spec";
  let parameters = (ins "::mlir::StringAttr":$name, "::mlir::Type":$shape, DefaultValuedParameter<"int64_t", "0">:$limit);
  let assemblyFormat = "`<` $name `,` $shape (`below` $limit^)? `>`";
}

def Nn_Int : TypedSignlessIntegerAttrBase<I64, "int64_t", "integer"> {
  let convertFromStorage = "$_self.getInt()";
}

def Nn_Real : FloatAttrBase<F64, "real number"> {
  let returnType = "double";
  let convertFromStorage = "$_self.getValueAsDouble()";
}

//===- Enums -----------------------------------------------------------------------------------===//

class Nn_Enum<string name, list<string> cases>
    : I32Enum<name, "", !foreach(i, !range(cases), I32EnumCase<cases[i], i>)> {
  let cppNamespace = "::diecast::nn";
}

class Nn_EnumAttr<EnumInfo info, string mnemonic> : EnumAttr<Nn_Dialect, info, mnemonic> {
  let assemblyFormat = "`<` $value `>`";
}

// An enum that mirrors one in the runtime. Each case gives its IR name and its runtime name.
class Nn_RuntimeEnum<string name, list<list<string>> cases> : Nn_Enum<name, !foreach(both, cases, both[0])> {
  string conversions = !interleave(
      !foreach(both, cases, "case " # name # "::" # both[0] # ": return ::diecast::" # name # "::" # both[1] # ";"),
      "\n");
}

class Nn_RuntimeEnumAttr<Nn_RuntimeEnum info, string mnemonic> : Nn_EnumAttr<info, mnemonic> {
  let extraClassDeclaration = "::diecast::" # info.className # " to_runtime() const { switch (getValue()) {" #
                              info.conversions # "} llvm_unreachable(\"no such case\"); }";
}

def Nn_ActivationKind : Nn_RuntimeEnum<"Activation", [
  ["none", "kNone"], ["relu", "kRelu"], ["gelu", "kGelu"], ["gelu_tanh", "kGeluTanh"],
  ["quick_gelu", "kQuickGelu"], ["silu", "kSilu"], ["tanh", "kTanh"], ["exp", "kExp"], ["elu", "kElu"]]>;
def Nn_Activation : Nn_RuntimeEnumAttr<Nn_ActivationKind, "activation">;

def Nn_FeaturesKind : Nn_RuntimeEnum<"Features", [
  ["relu", "kRelu"], ["gelu", "kGelu"], ["exp", "kExp"], ["softmax", "kSoftmax"],
  ["no_projection", "kNoProjection"]]>;
def Nn_Features : Nn_RuntimeEnumAttr<Nn_FeaturesKind, "features">;

// For each kind, the runtime has a function called <kind>_norm.
def Nn_NormKind : Nn_RuntimeEnum<"Norm", [["layer", "kLayer"], ["rms", "kRms"]]>;
def Nn_Norm : Nn_RuntimeEnumAttr<Nn_NormKind, "norm">;

// Which keys are masked for a query.
def Nn_MaskKind : Nn_RuntimeEnum<"Mask", [["none", "kNone"], ["causal", "kCausal"]]>;
def Nn_Mask : Nn_RuntimeEnumAttr<Nn_MaskKind, "mask">;

def Nn_FilterKind : Nn_Enum<"Filter", ["bilinear", "bicubic", "bicubic_antialias"]>;
def Nn_Filter : Nn_EnumAttr<Nn_FilterKind, "filter">;

def Nn_ReductionKind : Nn_RuntimeEnum<"Reduction", [["sum", "kSum"], ["mean", "kMean"]]>;
def Nn_Reduction : Nn_RuntimeEnumAttr<Nn_ReductionKind, "reduction">;

// How an attention's precomputed scores are interpreted.
def Nn_GivenKind : Nn_RuntimeEnum<"Given", [["logits", "kLogits"], ["probabilities", "kProbabilities"]]>;
def Nn_Given : Nn_RuntimeEnumAttr<Nn_GivenKind, "given">;

def Nn_TieKind : Nn_Enum<"Tie", ["even", "weighted"]>;
def Nn_Tie : Nn_EnumAttr<Nn_TieKind, "tie">;

// The distribution that --seed samples a weight from.
def Nn_InitKind : Nn_Enum<"Init", ["matrix", "bias", "scale", "embedding", "frequencies", "orthogonal"]>;
def Nn_Init : Nn_EnumAttr<Nn_InitKind, "init">;

#endif
