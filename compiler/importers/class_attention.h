// Finds a description's attention from its class token to the patches, for `run --attention-map`.
#pragma once

#include "compiler/importers/description.h"

namespace diecast {

// Whether the user has asked for the last block's attention map already.
bool has_last_attention_output(const Description& description);
// With that map as its last output. Both reject a model without a class token.
Description add_last_attention(Description description);

// The patches along the image's height and its width.
std::array<std::int64_t, 2> get_patch_grid(const Description& description);

}  // namespace diecast
