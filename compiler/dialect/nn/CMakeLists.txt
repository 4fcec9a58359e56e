diecast_add_directory(nn diecast_support MLIRFuncDialect MLIRParser MLIRTransforms)
diecast_tablegen_pair(nn Base.td NnDialect dialect -dialect=nn)
diecast_tablegen_pair(nn Base.td NnEnums enum)
diecast_tablegen_pair(nn Base.td NnAttrs attrdef -attrdefs-dialect=nn)
diecast_tablegen_pair(nn Base.td NnTypes typedef -typedefs-dialect=nn)
diecast_tablegen_pair(nn Interfaces.td NnInterfaces op-interface)
diecast_tablegen_pair(nn Ops.td NnOps op)

