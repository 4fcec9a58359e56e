// Small models and files for the compiler's tests.
#pragma once

#include <gmock/gmock.h>

#include "compiler/host/compilation.h"

namespace diecast {

inline Json with(Json description, const Json& changes) {
  description.update(changes);
  return description;
}

inline Json make_small_vit(const Json& changes = Json::object()) {
  return with({{"architecture", "vit"},
               {"image_size", 12},
               {"patch_size", 4},
               {"dim", 10},
               {"depth", 3},
               {"heads", 2},
               {"dim_head", 3},
               {"mlp_dim", 7},
               {"num_classes", 5}},
              changes);
}

inline Json make_small_template(const Json& changes = Json::object()) {
  return with({{"architecture", "template_embedding"},
               {"templates", {{"max", 3}}},
               {"residues", {{"max", 9}}},
               {"d_templ", 8},
               {"n_att_head", 2},
               {"performer_opts", Json::object()}},
              changes);
}

inline Compilation compiled(const Json& description, const TensorFile& checkpoint = {},
                            const std::string& prefix = "") {
  return {describe({"model.json", description, {}}, normalize_checkpoint("weights.pt", checkpoint, prefix)),
          *get_targets().front()};
}

// A tensor that holds `value` throughout.
inline StoredTensor filled(const Dims& shape, double value = 0.5, const char* dtype = "F32") {
  const auto fill = [value](auto values) { std::ranges::fill(values, value); };
  return {shape, dtype, fill, fill};
}

inline auto is_rejected_with(const std::string& words) {
  return testing::ThrowsMessage<InputError>(testing::HasSubstr(words));
}

}  // namespace diecast
