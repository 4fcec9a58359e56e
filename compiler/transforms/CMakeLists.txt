diecast_add_directory(transforms diecast_nn)
diecast_tablegen(transforms Passes.td TransformPasses.h.inc -gen-pass-decls)
