import os

import lit.formats

config = globals()["config"]
params = globals()["lit_config"].params

config.name = "Diecast"
config.test_format = lit.formats.ShTest(execute_external=False)
config.suffixes = [".mlir", ".test"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = params["work"]
config.environment["PATH"] = os.pathsep.join([params["bin"], params["llvm"], os.environ["PATH"]])
config.environment["XDG_CACHE_HOME"] = os.path.join(params["work"], "cache")
config.substitutions.append(("%root", os.path.dirname(os.path.dirname(config.test_source_root))))
