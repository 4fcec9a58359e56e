diecast_add_directory(plan diecast_nn)
diecast_tablegen_pair(plan Base.td PlanDialect dialect -dialect=plan)
diecast_tablegen_pair(plan Base.td PlanAttrs attrdef -attrdefs-dialect=plan)
diecast_tablegen_pair(plan Base.td PlanTypes typedef -typedefs-dialect=plan)
diecast_tablegen_pair(plan Enums.td PlanEnums enum)
diecast_tablegen_pair(plan Ops.td PlanOps op)
diecast_tablegen_pair(plan Kernels.td PlanInterfaces op-interface)
diecast_tablegen_pair(plan Kernels.td PlanKernels op)

