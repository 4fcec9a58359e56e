// Weights that a checkpoint stores as several tensors, from which PyTorch computes them in each forward pass.
#pragma once

#include "compiler/io/tensors/tensors.h"

namespace diecast {

// Replaces the tensors of torch.nn.utils.prune, of weight_norm in both key styles, and of DINOv3's masked
// bias and rotary periods with the effective weights. `file` is for error messages.
void resolve_parametrizations(TensorFile& tensors, const std::string& file);

}  // namespace diecast
