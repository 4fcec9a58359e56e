include "mlir/Pass/PassBase.td"

def AttachTarget : Pass<"attach-target", "::mlir::ModuleOp"> {
  let summary = "Sets the module's plan.target, which is all that later passes know of the back end";
  let options = [Option<"backend", "backend", "std::string", "\"cpu\"", "As diecast's --target">,
                 Option<"precision", "precision", "std::string", "\"f32\"", "As diecast's --precision">];
  let dependentDialects = ["::diecast::plan::PlanDialect"];
}
