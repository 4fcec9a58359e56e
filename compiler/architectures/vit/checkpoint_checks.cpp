#include "compiler/architectures/vit/checkpoint_checks.h"

#include "compiler/architectures/vit/inferred_options.h"
#include "compiler/config/library_config.h"
#include "compiler/support/block_key.h"

namespace diecast {

namespace {

class Comparison {
 public:
  Comparison(const Node& description, const VitNames& names, const TensorFile& tensors)
      : d_(description), n_(names), tensors_(tensors) {}

  // The error describes the first mismatch, and its hint fixes all of them.
  void check_options_with_weights() const {
    std::vector<InferredOption> misfits = infer_options(tensors_, n_);
    std::erase_if(misfits, [&](const InferredOption& inferred) {
      return std::ranges::contains(inferred.fitting, get_value(inferred.option));
    });
    if (misfits.empty()) return;
    std::vector<std::string> hints;
    for (const InferredOption& inferred : misfits)
      hints.push_back(fmt::format("\"{}\": {}", inferred.option, format_alternatives(inferred.fitting)));
    d_[misfits[0].option].reject("{}; set {}", misfits[0].evidence, fmt::join(hints, ", "));
  }

  void check_head() const {
    const Node pool = d_["pool"], final_norm = d_["final_norm"];
    if (is_on(d_["pool_norm"]) && n_.pool_norm == n_.final_norm && final_norm != "none")
      final_norm.reject("the checkpoint's only norm at the end is {}; set \"final_norm\": \"none\"",
                        n_.pool_norm);
    const bool is_chosen =
        final_norm == "none" || (n_.final_norm_position_varies && d_.is_explicit("final_norm"));
    // A norm commutes with selecting one token.
    if (pool != "cls" && final_norm.text() != n_.final_norm_position && !is_chosen) {
      final_norm.reject("{} applies {} {}; set \"final_norm\": \"{}\"", n_.library, n_.final_norm,
                        final_norm == "after_pool" ? "before pooling" : "after pooling",
                        n_.final_norm_position);
    }
    const bool gives_embedding = d_.has("outputs") ? std::ranges::contains(d_["outputs"].json(), "embedding")
                                                   : !is_on(d_["num_classes"]);
    if (n_.averages_two_tokens && is_on(d_["distillation_token"]) && pool == "cls" && gives_embedding) {
      pool.reject(
          "a distilled model's embedding in {} is the mean of its two tokens; set \"pool\": "
          "\"mean_cls_distillation\"",
          n_.library);
    }
    const std::string* pooler = n_.pooler.empty() ? nullptr : find_key(tensors_, n_.pooler + ".weight");
    if (pooler && is_on(d_["num_classes"]) && !d_.has("pooler_dim")) {
      d_.reject(
          "the checkpoint has both {} and a classifier, which may read the pooler or the class token; set "
          "\"pooler_dim\" to {} for the first, or to 0 for the second",
          *pooler, tensors_.at(*pooler).shape.empty() ? 0 : tensors_.at(*pooler).shape[0]);
    }
  }

  void check_required_options() const {
    std::vector<std::string> keys = n_.required_options;
    const bool resizes =
        d_.has("trained_image_size") && d_["trained_image_size"].pair() != d_["image_size"].pair();
    // The models with registers were released with antialiasing in place of the offset.
    const bool is_without_offset = is_on(d_["registers"]) && d_["position_resize"] == "bicubic_antialias";
    if (n_.may_offset_positions && resizes && !is_without_offset) keys.emplace_back("position_offset");
    for (const std::string& key : keys) {
      if (d_.has(key)) continue;
      d_.reject(
          "the checkpoint is from {}, where \"{}\" varies and cannot be inferred from the weights; set it",
          n_.library, key);
    }
  }

 private:
  // Three equal flags are the same as one.
  Json get_value(const std::string& option) const {
    const Json value = d_[option].json();
    return value.is_array() && std::ranges::count(value, value[0]) == 3 ? value[0] : value;
  }

  const Node& d_;
  const VitNames& n_;
  const TensorFile& tensors_;
};

}  // namespace

void check_names_are_known(const VitNames& names, const Checkpoint& checkpoint) {
  const std::string qkv = format_block_key(names.block, 0) + names.qkv[0];
  for (const std::string& landmark : {names.patch + ".weight", weight_key(qkv, "weight")}) {
    if (find_key(checkpoint.tensors, landmark)) continue;
    const auto is_lora = [](const auto& entry) { return entry.first.contains(".lora_A"); };
    reject(
        "{}: its weight names are unknown: it has {}; {}", checkpoint.path.string(),
        format_sample_keys(checkpoint.tensors),
        std::ranges::any_of(checkpoint.tensors, is_lora)
            ? "LoRA factors need their adapter_config.json, so save with PEFT's save_pretrained() or "
              "merge_and_unload()"
            : "Diecast knows the ViTs of transformers, timm, torchvision, open_clip, DINOv2, DINOv3, MAE and "
              "vit-pytorch, and any other can be described as a stack, which names each weight");
  }
}

void check_against_checkpoint(const Node& description, const VitNames& names, const Checkpoint& checkpoint) {
  check_names_are_known(names, checkpoint);
  const Comparison comparison(description, names, checkpoint.tensors);
  comparison.check_options_with_weights();
  comparison.check_head();
  comparison.check_required_options();
}

}  // namespace diecast
