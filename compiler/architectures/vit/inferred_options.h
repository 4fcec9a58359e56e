// The options of a `vit` that can be inferred from a checkpoint's weights.
#pragma once

#include "compiler/architectures/vit/weight_names.h"

namespace diecast {

struct InferredOption {
  std::string option;
  std::vector<Json> fitting;  // the values that the option can have
  std::string evidence;       // for error messages
};

// At most one for each option.
std::vector<InferredOption> infer_options(const TensorFile& checkpoint, const VitNames& names);

// As in `"a" or "b"`.
std::string format_alternatives(const std::vector<Json>& values);

}  // namespace diecast
