// The pass pipeline from the frontend's nn to a plan that is ready to emit.
#pragma once

#include <functional>

#include "compiler/backends/targets.h"

namespace diecast {

// Diecast's dialects, with the back ends' kernel libraries registered.
mlir::DialectRegistry make_registry();
// A single-threaded context with those dialects loaded.
std::unique_ptr<mlir::MLIRContext> make_context();

// The names of the passes of all targets.
std::vector<std::string> get_pass_names();

struct PipelineOptions {
  int64_t guard_bytes = 0;  // see plan-memory
  std::string last_pass{};  // all passes run if the target has no such pass
  std::function<void(llvm::StringRef pass)> after_pass{};
};
void run_passes(mlir::ModuleOp model, const Target& target, const PipelineOptions& options = {});

// Registers each pass with MLIR, and a target's whole sequence as the pipeline `nn-to-plan`.
void register_passes();

}  // namespace diecast
