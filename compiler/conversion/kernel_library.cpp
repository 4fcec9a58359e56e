#include "compiler/conversion/kernel_library.h"

namespace diecast {

const KernelLibrary* get_kernels(mlir::ModuleOp module) {
  const plan::TargetAttr target = plan::get_target(module);
  const KernelLibrary* const kernels =
      target ? target.getDialect().getRegisteredInterface<KernelRegistry>()->find_kernels(target) : nullptr;
  if (!kernels)
    module.emitError("expected a plan.target attribute of a known back end; run attach-target first");
  return kernels;
}

}  // namespace diecast
