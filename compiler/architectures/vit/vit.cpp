// The Vision Transformer and its families, as a stack.
#include <llvm/ADT/STLExtras.h>

#include <charconv>

#include "compiler/architectures/vit/checkpoint_checks.h"
#include "compiler/architectures/vit/layer_builder.h"

namespace diecast {

namespace {

Json get_vit_outputs(const Node& d) {
  if (!d.has("outputs")) return {is_on(d["num_classes"]) ? "logits" : "embedding"};
  const std::int64_t depth = d["depth"].integer();
  for (const Node& output : d["outputs"].items()) {
    const std::string name = output.text(), kind = name.substr(0, name.find('.'));
    if (name == "logits" && !is_on(d["num_classes"]))
      output.reject("\"logits\" requires a classifier head; set \"num_classes\" to at least 1");
    if (name == "logits" || name == "embedding" || name == "tokens") continue;
    std::int64_t block = -1;
    std::from_chars(name.data() + std::min(kind.size() + 1, name.size()), name.data() + name.size(), block);
    if ((kind != "hidden" && kind != "attention") || name != fmt::format("{}.{}", kind, block) || block < 0 ||
        block >= depth) {
      output.reject_type(
          fmt::format("logits, embedding, tokens, hidden.N or attention.N, with N from 0 to {}", depth - 1));
    }
  }
  return d["outputs"].json();
}

Json get_vit_unused_weights(const Node& d, const VitNames& n) {
  Json patterns = n.ignored_keys;
  if (d.has("pooler_dim") && !is_on(d["pooler_dim"]) && !n.pooler.empty())
    patterns.push_back(n.pooler + ".*");
  if (!is_on(d["num_classes"]))
    patterns.insert(patterns.end(), {n.head + ".weight", n.head + ".bias", n.distillation_head + ".*"});
  patterns.insert(patterns.end(), d["unused_weights"].json().begin(), d["unused_weights"].json().end());
  return patterns;
}

}  // namespace

Json expand_vit(const Node& description, const Checkpoint& checkpoint) {
  const VitNames names = find_vit_names(checkpoint.tensors, description["patch_norm"].flag());
  if (!checkpoint.tensors.empty()) check_against_checkpoint(description, names, checkpoint);
  const Json outputs = get_vit_outputs(description);
  std::vector<Json> layers = make_vit_trunk(description, names, outputs);
  llvm::append_range(layers, make_vit_head(description, names));
  const auto [height, width] = description["image_size"].pair();
  const Json image = {
      {"name", "image"}, {"type", "image"}, {"shape", {"batch", "channels", "height", "width"}}};
  return {{"counts",
           {{"batch", description["batch"].json()},
            {"channels", description["channels"].json()},
            {"height", height},
            {"width", width}}},
          {"inputs", Json::array({image})},
          {"layers", layers},
          {"outputs", outputs},
          {"unused_weights", get_vit_unused_weights(description, names)}};
}

}  // namespace diecast
