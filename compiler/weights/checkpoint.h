// Matches a model's weights with a checkpoint's tensors.
#pragma once

#include "compiler/importers/description.h"
#include "compiler/reference/interpreter.h"

namespace diecast {

// Finds the model within the checkpoint. Rejects weights that are missing, misshapen or left unused; the
// source rejects those that are not finite. `model` must come straight from the frontend, while it still
// has the layers that no output needs.
WeightSource load_checkpoint_weights(mlir::ModuleOp model, const Description& description);

}  // namespace diecast
