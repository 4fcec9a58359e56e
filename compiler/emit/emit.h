// Emits a plan as a self-contained source directory.
#pragma once

#include "compiler/config/preprocessing.h"
#include "compiler/emit/source_template.h"
#include "compiler/emit/sources.h"
#include "compiler/weights/packer.h"

namespace diecast {

// The output of the printers.
struct Model {
  mutable plan::ProgramOp program;
  const Packer& packer;
  std::string target, precision;
  SourceTemplate source_template;
  Project project;
  std::optional<Preprocessing> preprocessing;
  std::vector<std::string> labels;
};

Sources emit(const Model& model);

}  // namespace diecast
