// State that the builders of a `vit`'s layers share.
#pragma once

#include "compiler/architectures/architectures.h"
#include "compiler/architectures/vit/weight_names.h"
#include "compiler/config/library_config.h"

namespace diecast {

class VitLayerBuilder {
 public:
  VitLayerBuilder(const Node& description, const VitNames& names) : d_(description), n_(names) {}

 protected:
  bool is(const char* key) const { return is_on(d_[key]); }
  std::int64_t number(const char* key) const { return d_[key].integer(); }
  std::int64_t count_leading_tokens() const {
    return is("class_token") + is("distillation_token") + number("registers");
  }
  Json activation() const { return json_or(d_["activation"], "gelu"); }
  Json epsilon() const { return json_or(d_["epsilon"], 1e-5); }

  // Falls back to Diecast's default weight name if the library has no such weight.
  static std::string get_name_or(const std::string& name, const char* ours) {
    return name.empty() ? ours : name;
  }

  // A layer takes a single matrix without a list.
  static Json unwrap_single_name(const Json& names) { return names.size() == 1 ? names[0] : names; }

  Json norm(const std::string& weights, const char* name = nullptr) const {
    Json result =
        layer(d_["norm_kind"] == "rms" ? "rms_norm" : "norm", {{"weights", weights}, {"epsilon", epsilon()}});
    if (name) result["name"] = name;
    if (d_["norm_kind"] == "layer_without_shift") result["shift"] = false;
    return result;
  }

  void push(const char* kind, Json keys) { layers_.push_back(layer(kind, std::move(keys))); }

  Node d_;
  const VitNames& n_;
  std::vector<Json> layers_;
};

// Builds the layers from the image to the last block's result, hidden.N. `outputs` may name intermediate
// tensors.
std::vector<Json> make_vit_trunk(const Node& description, const VitNames& names, const Json& outputs);

// Builds the layers from hidden.N to `tokens`, `embedding` and `logits`. All are emitted, since dead code
// elimination removes those that no output needs.
std::vector<Json> make_vit_head(const Node& description, const VitNames& names);

}  // namespace diecast
