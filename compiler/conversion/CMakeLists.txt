diecast_add_directory(conversion diecast_plan)
diecast_tablegen(conversion Passes.td ConversionPasses.h.inc -gen-pass-decls)
