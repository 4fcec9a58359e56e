// transformers' config.json, as its family's rules read it.
#include <cmath>

#include "compiler/importers/model_directory.h"

namespace diecast {

namespace {

// Returns the vision tower's config in a two-tower model. A key that the family declares takes precedence
// over inherited ones.
Node get_tower(const Node& top, const Json& section) {
  if (!section.contains("towers") || top["model_type"].text().ends_with("_vision_model")) return top;
  std::string key = section["towers"][0];
  for (const Json& other : section["towers"]) {
    if (top.has(other)) key = other;
  }
  return top[key];
}

// DINOv2 assumes a square position table, regardless of the config's image shape.
void assume_square_positions(const RuleContext& rule_context, Json& d) {
  const std::array<double, 2> image = rule_context["image_size"].value,
                              patch = rule_context["patch_size"].value;
  const double rows = std::floor(image[0] / patch[0]), columns = std::floor(image[1] / patch[1]);
  const double side = std::sqrt(rows * columns);
  if (rows != columns && side == std::floor(side))
    d["trained_image_size"] = {side * patch[0], side * patch[1]};
}

// `head` is the checkpoint's, which fine-tuning may have replaced, or null.
void describe_head(const Node& config, const StoredTensor* head, Json& d) {
  const Node names = config["id2label"];
  const std::int64_t classes =
      config.has("id2label") ? std::ssize(names.json()) : integer_or(config["num_labels"], 2);
  d["num_classes"] = head && head->shape.size() == 2 ? head->shape[0] : classes;
  for (std::int64_t i = 0; i < classes && config.has("id2label") && d["num_classes"] == classes; ++i) {
    d["labels"].push_back(json_or(names[std::to_string(i)], fmt::format("class {}", i)));
  }
  if (config["problem_type"] == "multi_label_classification") d["label_scores"] = "sigmoid";
  if (config["problem_type"] == "regression") d["label_scores"] = "logits";
}

}  // namespace

const Json& get_transformers_family(const Node& config) {
  const Node model_type = config["model_type"];
  if (const Json* family = find_family(model_type.text(), "model_types")) return *family;
  std::vector<std::string> known;
  for (const auto& [stem, family] : families()) {
    if (family.contains("model_types")) known.push_back(family["model_types"][0]);
  }
  model_type.reject("Diecast does not compute {}; it takes {} and timm_wrapper",
                    format_truncated(model_type.json()), fmt::join(known, ", "));
}

Json describe_transformers(const Node& top, const Checkpoint& checkpoint) {
  const Json& section = get_transformers_family(top)["config"];
  const TensorFile& tensors = checkpoint.tensors;
  const std::string model_class = get_class(top);
  const std::string* head = find_key(tensors, "cls_classifier.weight");
  if (!head) head = find_key(tensors, "classifier.weight");
  const bool classifies = tensors.empty() ? model_class.contains("ForImageClassification") : head != nullptr;

  RuleContext rule_context{tensors, {}, section["defaults"], get_tower(top, section), top};
  rule_context.derived = {{"top.model_type", top["model_type"].json()},
                          {"class", model_class},
                          {"trained_as", checkpoint.trained_as},
                          {"checkpoint", !tensors.empty()},
                          {"classifier", classifies}};
  for (const char* size : {"image_size", "patch_size"}) {
    if (rule_context[size].value.is_null())
      rule_context[size].location.reject_type("a number or [height, width]");
  }
  const Json image = rule_context["image_size"].value;
  rule_context.derived["square"] = image[0] == image[1];

  Json d = rule_context.apply(section["rules"]);
  if (!d.contains("dim_head"))
    d["dim_head"] = head_width(rule_context["hidden_size"], rule_context["num_attention_heads"]);
  if (section.value("square_positions", false)) assume_square_positions(rule_context, d);
  if (classifies) describe_head(top, head ? &tensors.at(*head) : nullptr, d);
  return d;
}

}  // namespace diecast
