// Declarations that the header printer and the source printer share.
#pragma once

#include "compiler/emit/emit.h"
#include "compiler/emit/text.h"

namespace diecast {

struct NamedTensor {
  nn::TensorSpec spec;
  std::string member;   // of Inputs or Outputs
  std::string element;  // its C++ type
};

// A model, with the C++ names of its interface.
struct NamedModel : Model {
  explicit NamedModel(const Model& model);

  std::string name;
  std::vector<NamedTensor> inputs, outputs;
  nn::Axes dynamic_dims;  // the dynamic dimensions
};

std::string print_header(const NamedModel& model);
std::string print_labels(const NamedModel& model);
std::string print_source(const NamedModel& model);
// The declaration of run(), followed by `tail`.
void print_run_signature(const NamedModel& model, Text& text, std::string_view tail);
// The function that runs the plan.
void print_forward(const NamedModel& model, Text& text);

}  // namespace diecast
