#include "compiler/backends/pipeline.h"

#include <mlir/Pass/PassInstrumentation.h>
#include <mlir/Pass/PassManager.h>
#include <mlir/Transforms/Passes.h>

#include "compiler/conversion/passes.h"
#include "compiler/transforms/passes.h"

namespace diecast {

#define GEN_PASS_DECL
#define GEN_PASS_DEF_ATTACHTARGET
#include "BackendPasses.h.inc"

namespace {

const Target& get_named_target(const std::string& name, const std::string& precision) {
  const Target* const target = find_target(name, precision);
  if (!target)
    llvm::reportFatalUsageError(llvm::Twine("no back end ") + name + " has the precision " + precision);
  return *target;
}

struct AttachTarget : impl::AttachTargetBase<AttachTarget> {
  using AttachTargetBase::AttachTargetBase;

  void runOnOperation() override {
    plan::PlanDialect::TargetAttrHelper(&getContext())
        .setAttr(getOperation(), get_named_target(backend, precision).get_attribute(&getContext()));
  }
};

struct BackendKernels : KernelRegistry {
  using KernelRegistry::KernelRegistry;

  const KernelLibrary* find_kernels(plan::TargetAttr attribute) const override {
    const Target* const target = find_target(attribute.getArchitecture(), attribute.getPrecision());
    return target ? &target->kernels() : nullptr;
  }
};

class AfterPassCallback : public mlir::PassInstrumentation {
 public:
  explicit AfterPassCallback(std::function<void(llvm::StringRef)> callback)
      : callback_(std::move(callback)) {}
  void runAfterPass(mlir::Pass* pass, mlir::Operation*) override { callback_(pass->getArgument()); }

 private:
  std::function<void(llvm::StringRef)> callback_;
};

struct TargetOptions : mlir::PassPipelineOptions<TargetOptions> {
  Option<std::string> backend{*this, "backend", llvm::cl::init("cpu")};
  Option<std::string> precision{*this, "precision", llvm::cl::init("f32")};
};

Passes make_passes(const Target& target, int64_t guard_bytes = 0) {
  Passes passes;
  passes.push_back(createAttachTarget({target.name, target.precision}));
  // This also removes layers that no output depends on.
  passes.push_back(mlir::createCanonicalizerPass());
  passes.push_back(createFoldScales());
  passes.push_back(createSplitLinears());
  if (target.rewrites().widens_sensitive_linears) passes.push_back(createMarkSensitiveLinears());
  passes.push_back(createPushSlices());
  passes.push_back(createMergeProjections({target.rewrites().late_queries}));
  passes.push_back(createHoistWeights());
  passes.push_back(createFuseLinears());
  std::ranges::move(target.make_nn_passes(), std::back_inserter(passes));
  passes.push_back(createFormSteps());
  passes.push_back(createAssignStorage());
  passes.push_back(createLowerSteps());
  std::ranges::move(target.make_plan_passes(), std::back_inserter(passes));
  passes.push_back(createPlanMemory({guard_bytes}));
  std::ranges::move(target.make_memory_passes(), std::back_inserter(passes));
  return passes;
}

}  // namespace

mlir::DialectRegistry make_registry() {
  mlir::DialectRegistry registry;
  registry.insert<mlir::func::FuncDialect, nn::NnDialect, plan::PlanDialect>();
  registry.addExtension(
      +[](mlir::MLIRContext*, plan::PlanDialect* dialect) { dialect->addInterfaces<BackendKernels>(); });
  return registry;
}

std::unique_ptr<mlir::MLIRContext> make_context() {
  auto context = std::make_unique<mlir::MLIRContext>(make_registry(), mlir::MLIRContext::Threading::DISABLED);
  context->loadAllAvailableDialects();
  return context;
}

std::vector<std::string> get_pass_names() {
  std::vector<std::string> names;
  for (const auto& target : get_targets()) {
    for (const auto& pass : make_passes(*target)) {
      if (!llvm::is_contained(names, pass->getArgument())) names.push_back(pass->getArgument().str());
    }
  }
  return names;
}

void run_passes(mlir::ModuleOp model, const Target& target, const PipelineOptions& options) {
  mlir::PassManager manager(model.getContext());
  for (std::unique_ptr<mlir::Pass>& pass : make_passes(target, options.guard_bytes)) {
    const bool is_last = pass->getArgument() == options.last_pass;
    manager.addPass(std::move(pass));
    if (is_last) break;
  }
  if (options.after_pass) manager.addInstrumentation(std::make_unique<AfterPassCallback>(options.after_pass));
  if (mlir::failed(manager.run(model)))
    throw std::logic_error("a compiler pass failed with the diagnostic above");
}

void register_passes() {
  for (const auto& target : get_targets()) {
    for (std::size_t index = 0; index < make_passes(*target).size(); ++index)
      mlir::registerPass([&target, index] { return std::move(make_passes(*target)[index]); });
  }
  const auto add_passes = [](mlir::OpPassManager& manager, const TargetOptions& options) {
    for (auto& pass : make_passes(get_named_target(options.backend, options.precision)))
      manager.addPass(std::move(pass));
  };
  mlir::PassPipelineRegistration<TargetOptions>("nn-to-plan", "All of a target's passes, in order",
                                                add_passes);
}

}  // namespace diecast
