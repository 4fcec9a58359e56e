// Each architecture is shorthand for a stack: a list of layers.
#pragma once

#include "compiler/checkpoint/checkpoint.h"
#include "compiler/config/document.h"

namespace diecast {

// Each takes a schema-validated description. The checkpoint's keys select the ViT's weight names; an empty
// checkpoint selects vit-pytorch's.
Json expand_vit(const Node& description, const Checkpoint& checkpoint);

namespace rosettafold {
Json expand_axial_encoder(const Node& description);
Json expand_template_embedding(const Node& description);
Json expand_block(const Node& description);
Json expand_distances(const Node& description);
Json expand_two_track(const Node& description);
}  // namespace rosettafold

// Whether an image of [height, width] can be split into such patches.
inline bool patches_fit(std::array<std::int64_t, 2> image, std::array<std::int64_t, 2> patch,
                        bool drop_partial) {
  if (drop_partial) return image[0] >= patch[0] && image[1] >= patch[1];
  return image[0] % patch[0] == 0 && image[1] % patch[1] == 0;
}

inline Json layer(const char* kind, Json keys) {
  keys["layer"] = kind;
  return keys;
}

inline Json residual(const std::string& name, const std::vector<Json>& layers) {
  return layer("residual", {{"name", name}, {"layers", layers}});
}

}  // namespace diecast
