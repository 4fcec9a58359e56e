// models/schema.json is the one table of keys, types, limits and defaults. Editors read it too.
#pragma once

#include "compiler/config/document.h"

namespace diecast {

// Throws an InputError for the description's first violation. Otherwise applies defaults, and converts 224.0
// to 224.
void validate_and_apply_defaults(Document& description);

// The same description without the keys that have their default values.
Json remove_defaults(const Json& description);

}  // namespace diecast
