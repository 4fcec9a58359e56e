// Finds the tensors among pickled objects, and names them as a flat state_dict would.
#pragma once

#include <map>
#include <string>

#include "compiler/io/tensors/pickle.h"

namespace diecast {

// Returns the arguments of PyTorch's _rebuild_tensor functions (storage, offset, shape, strides, ...) by
// tensor name. Traverses dicts, lists and modules, and skips other objects.
std::map<std::string, const Pickled*> find_tensors(const Pickled& root, const std::string& file);

}  // namespace diecast
