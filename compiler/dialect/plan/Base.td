// The types, attributes and interfaces of the plan dialect, which specifies how a model executes.
#ifndef DIECAST_PLAN_BASE_TD
#define DIECAST_PLAN_BASE_TD

include "compiler/dialect/nn/Base.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Plan_Dialect : Dialect {
  let name = "plan";
  let cppNamespace = "::diecast::plan";
  let description = [{
    The dialect mirrors the runtime, so that emitting it takes no decisions. Here an nn tensor denotes
    memory: an input, an output, a buffer or a parameter. Memory has no token axes of size 1.
  }];
  let dependentDialects = ["::diecast::nn::NnDialect"];
  let extraClassDeclaration = "void add_kernels();";
  // On the module.
  let discardableAttrs = (ins "::diecast::plan::TargetAttr":$target);
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

def Plan_Target : AttrDef<Plan_Dialect, "Target"> {
  let summary = "The properties of a target that passes depend on";
  let description = [{
    - `architecture` and `precision` select the kernel library.
    - A GEMM is large if it has over `max_small_gemm_size` multiply-adds for each token. It is then a step of
      its own, partitioned by columns, unless it has at least `saturating_row_count` rows.
    - An op that spans a sequence is a step of its own if a sample has under `saturating_sequence_count` of them.
    - With `online_reductions`, the input of an OnlineReducible op is computed one index at a time.
    - A thread block has `shared_memory_bytes`. Zero means that scratch is ordinary memory.
  }];
  let mnemonic = "target";
  let parameters = (ins StringRefParameter<>:$architecture, StringRefParameter<>:$precision,
                        "int64_t":$max_small_gemm_size, "int64_t":$saturating_row_count,
                        "int64_t":$saturating_sequence_count, "bool":$online_reductions,
                        "int64_t":$shared_memory_bytes);
  let assemblyFormat = "`<` struct(params) `>`";
}

def Plan_Range : TypeDef<Plan_Dialect, "Range"> {
  let summary = "a contiguous range of tokens";
  let mnemonic = "range";
}

def Plan_Rows : TypeDef<Plan_Dialect, "Rows"> {
  let summary = "a view of memory, as kernels take it";
  let mnemonic = "rows";
}

#endif
