// Checks of a `vit` description against a checkpoint's keys.
#pragma once

#include "compiler/architectures/vit/weight_names.h"

namespace diecast {

// Rejects keys that match no family, an option that the checkpoint contradicts, and a missing required
// option.
void check_against_checkpoint(const Node& description, const VitNames& names, const Checkpoint& checkpoint);

// Rejects only keys that match no family.
void check_names_are_known(const VitNames& names, const Checkpoint& checkpoint);

}  // namespace diecast
