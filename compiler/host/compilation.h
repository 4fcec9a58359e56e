// A description compiled to source.
#pragma once

#include "compiler/backends/targets.h"
#include "compiler/emit/emit.h"
#include "compiler/importers/description.h"

namespace diecast {

struct Compilation {
  // With `checked`, buffers share no memory and have guard zones between them.
  Compilation(Description description, const Target& target, bool checked = false);

  plan::ProgramOp program() const { return plan::get_program(*plan); }
  // A shared library for this machine, which is built unless the cache has it.
  std::filesystem::path library() const;

  Description description;
  const Target& target;
  std::unique_ptr<mlir::MLIRContext> context;
  mlir::OwningOpRef<mlir::ModuleOp> model;  // the frontend's output
  mlir::OwningOpRef<mlir::ModuleOp> plan;
  nn::Interface interface;
  Packer packer;
  std::optional<Preprocessing> preprocessing;
  Sources sources;
  std::string extra_flags;  // for the compiler that builds library()
};

// The steps in execution order, with loops unrolled.
std::vector<plan::StepOp> list_executed_steps(plan::ProgramOp program, const DynamicDims& dynamic_dims);

}  // namespace diecast
