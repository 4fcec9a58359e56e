// The back-end-specific text around a plan's steps.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compiler/dialect/plan/plan.h"

namespace diecast {

struct Parameter {
  std::string type, name;
};

struct SourceTemplate {
  // The header
  std::string title;            // "the CPU"
  std::string synchronization;  // usage: the code between run() and its status check
  std::string guarantees;       // usage: memory sizes and thread safety
  std::string includes;
  std::string weights, workspace;           // the types
  std::string aliases;                      // the other types that callers need
  std::string tensors;                      // their documentation
  std::optional<Parameter> last_parameter;  // of run()

  // The source
  std::string runtime;                    // its namespace
  std::string opening;                    // up to the weights' struct
  std::string forward;                    // the signature of the function with the steps, up to its inputs
  bool holds_weights_by_pointer = false;  // since a step's lambda captures by value
  std::string lambda;                     // up to the parameters of a step's lambda
  // Each returns "" if the runtime's default applies.
  std::function<std::string(plan::StepOp step)> step_template_argument;
  std::function<std::string(mlir::Type element)> element_type;
  std::string between;                // that function and run()
  std::vector<std::string> dispatch;  // the end of run()
  std::string closing;
};

}  // namespace diecast
