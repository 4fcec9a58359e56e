// The interfaces through which passes query ops. Each op implements them in Ops.td.
#ifndef DIECAST_NN_INTERFACES_TD
#define DIECAST_NN_INTERFACES_TD

include "mlir/IR/OpBase.td"

class Nn_Interface<string name> : OpInterface<name> {
  let cppNamespace = "::diecast::nn";
}

def Nn_Computation : Nn_Interface<"Computation"> {
  let description = "An op that kernels execute at run time. It has one result.";
  let methods = [
    InterfaceMethod<"The operand tokens that one result token depends on", "::diecast::nn::AccessPattern", "get_access_pattern">,
    InterfaceMethod<"The operands to slice along `axis`, for a slice of its result. Empty if it cannot be sliced.",
                    "::diecast::nn::Operands", "get_operands_to_slice", (ins "int64_t":$axis)>,
    InterfaceMethod<"The operands that it can update in place: it reads an element, then writes that of its result",
                    "::diecast::nn::Operands", "get_in_place_operands">,
    InterfaceMethod<"The multiply-adds of its GEMMs, per token", "int64_t", "get_multiply_adds">];
  let extraClassDeclaration = [{
    ::mlir::Value result() { return getOperation()->getResult(0); }
    TensorType get_result_type() { return get_type(result()); }
  }];
  let verify = "return ::diecast::nn::verify_access_pattern($_op);";
}

def Nn_View : Nn_Interface<"View"> {
  let description = "An op that moves no data, and only changes how memory is indexed";
  let methods = [
    InterfaceMethod<"The source of the view", "::mlir::Value", "getInput">,
    InterfaceMethod<"Whether it changes token indices, and not only the feature range", "bool", "moves_tokens">];
}

def Nn_Group : Nn_Interface<"Group"> {
  let description = "A region op that schedules the ops in its body. Its results are the yielded values.";
}

def Nn_OnlineReducible : Nn_Interface<"OnlineReducible"> {
  let description = "A reduction that can consume its axis one index at a time, with some state for each token";
  let methods = [
    InterfaceMethod<"The tensor that it reduces", "::mlir::Value", "getInput">,
    InterfaceMethod<"The axis that it reduces", "int64_t", "getAxis">,
    InterfaceMethod<"The floats of state for each token of the result", "int64_t", "get_state_width">];
  let extraClassDeclaration = [{
    ::mlir::Value result() { return getOperation()->getResult(0); }
    AxisAttr get_reduced_extent() { return get_type(getInput()).getAxes()[getAxis()]; }
  }];
}

def Nn_RawEmbedding : Nn_Interface<"RawEmbedding"> {
  let description = "An op that forms tokens from raw inputs, so that tokens may differ only by position";
}

def Nn_MultiHead : Nn_Interface<"MultiHead"> {
  let description = "A form of attention. Its operands are projections of the tokens.";
}

def Nn_Rescaling : Nn_Interface<"Rescaling"> {
  let description = "An op that scales each feature without mixing features, such as a norm or a gate";
}

def Nn_Rearrangement : Nn_Interface<"Rearrangement"> {
  let description = "An op that only loads or moves elements, with no arithmetic";
}

#endif
