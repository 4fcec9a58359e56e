#ifndef DIECAST_PLAN_ENUMS_TD
#define DIECAST_PLAN_ENUMS_TD

include "mlir/IR/EnumAttr.td"

// The role of a parameter. Together with its element type, it selects the back end's packed format.
def Plan_Role : I32EnumAttr<"Role", "a parameter's role", [
  I32EnumAttrCase<"table", 0>,           // row-major floats, which are viewed like any other buffer
  I32EnumAttrCase<"matrix", 1>,          // of plan.linear
  I32EnumAttrCase<"projection", 2>,      // of a Performer
  I32EnumAttrCase<"gemm_matrix", 3>,     // of plan.gemm
  I32EnumAttrCase<"gemm_bias", 4>,
  I32EnumAttrCase<"filter", 5>,          // of plan.convolution
  I32EnumAttrCase<"symmetric_matrix", 6>]> {  // of a symmetric nn.outer_product
  let cppNamespace = "::diecast::plan";
}

#endif
