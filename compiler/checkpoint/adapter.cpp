#include "compiler/checkpoint/adapter.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Regex.h>

#include <Eigen/Core>
#include <regex>
#include <set>

#include "compiler/checkpoint/parametrizations.h"
#include "compiler/config/library_config.h"
#include "compiler/io/tensors/strided_array.h"
#include "compiler/support/array.h"
#include "compiler/support/printable.h"

namespace diecast {

namespace fs = std::filesystem;

namespace {

using Matrix = Eigen::Map<Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;

constexpr const char* kConfigName = "adapter_config.json";

void reject_other_methods(const Node& config) {
  if (config["peft_type"] != "LORA")
    config["peft_type"].reject(
        "Diecast merges only LoRA adapters; merge this one with PEFT's merge_and_unload()");
  // These keys are either implemented, or describe only the adapter's location and training, which its
  // tensors already determine.
  static const std::set<std::string> known = {"alpha_pattern",
                                              "auto_mapping",
                                              "base_model_name_or_path",
                                              "bias",
                                              "ensure_weight_tying",
                                              "eva_config",
                                              "exclude_modules",
                                              "fan_in_fan_out",
                                              "inference_mode",
                                              "layers_pattern",
                                              "layers_to_transform",
                                              "lora_alpha",
                                              "lora_bias",
                                              "lora_dropout",
                                              "megatron_core",
                                              "modules_to_save",
                                              "peft_type",
                                              "peft_version",
                                              "qalora_group_size",
                                              "r",
                                              "rank_pattern",
                                              "revision",
                                              "runtime_config",
                                              "target_modules",
                                              "task_type",
                                              "use_dora",
                                              "use_rslora"};
  for (const auto& [key, value] : config.json().items()) {
    // Other initializations, such as PiSSA, also change the base's weights.
    const bool leaves_base = key == "init_lora_weights" && (value == true || value == "gaussian" ||
                                                            value == "eva" || value == "orthogonal");
    if (!known.contains(key) && !leaves_base && is_on(config[key]))
      config[key].reject(
          "Diecast does not compute this option (got {}); merge the adapter with PEFT's merge_and_unload()",
          format_truncated(value));
  }
}

// Returns a canonical key, since an adapter and its base may come from different classes and releases of
// transformers.
std::string get_canonical_name(std::string key) {
  static const std::pair<llvm::Regex, const char*> renames[] = {
      {llvm::Regex(R"((^|\.)(vit|deit|beit|ijepa|dinov2|dinov2_with_registers|vision_model|timm_model)\.)"),
       R"(\1)"},
      {llvm::Regex(R"(encoder\.layer\.)"), "layers."},  // also in MAE's decoder_encoder.layer
      {llvm::Regex(R"((^|\.)model\.layer\.)"), R"(\1layer.)"},
      {llvm::Regex(R"((^|\.)encoder\.relative_position_bias\.)"), R"(\1shared_position_bias.)"},
      {llvm::Regex(R"(\.attention\.attention\.relative_position_bias\.)"), ".relative_position_bias."},
      {llvm::Regex(R"(\.attention\.attention\.([qkv])[a-z]+\.)"), R"(.attention.\1_proj.)"},
      {llvm::Regex(R"(\.attention\.output\.dense\.)"), ".attention.o_proj."},
      {llvm::Regex(R"(\.intermediate\.dense\.)"), ".mlp.fc1."},
      {llvm::Regex(R"(\.output\.dense\.)"), ".mlp.fc2."},
      {llvm::Regex(R"(\.mlp\.weights_out\.)"), ".mlp.down_proj."},
      {llvm::Regex(R"(\.base_layer\.out_proj\.)"), ".out_proj."},
      {llvm::Regex(R"(\.base_layer\.)"), "."}};
  for (const auto& [pattern, replacement] : renames) key = pattern.sub(replacement, key);
  return key;
}

// The rows of a base tensor that an adapter key targets: all, or one half of a gated MLP's.
struct Target {
  StoredTensor* tensor = nullptr;
  std::int64_t partition = 0, partition_count = 1;

  std::int64_t rows() const { return tensor->shape.at(0) / partition_count; }
  std::int64_t columns() const { return count_elements(std::span(tensor->shape).subspan(1)); }

  void update_matrix(const std::function<void(Matrix)>& update) const {
    *tensor = make_derived_tensor(*tensor, [update, rows = rows(), columns = columns(),
                                            partition = partition](std::span<double> values) {
      update(Matrix(&values[partition * rows * columns], rows, columns));
    });
  }
};

class Merger {
 public:
  Merger(const fs::path& file, Checkpoint& base)
      : file_(file), config_(Document::read(file.parent_path() / kConfigName)), base_(base) {
    reject_other_methods(config_.root());
    for (const auto& [key, tensor] : read_tensors(file)) {
      const std::string normalized = base.normalize_key(key);
      llvm::StringRef stripped = normalized;
      stripped.consume_front("base_model.model.");
      // With "bias": "all", PEFT saves both copies of a fully trained module, as well as the module.
      if (!stripped.contains(".original_module.") && !stripped.contains(".modules_to_save."))
        adapter_[stripped.str()] = tensor;
    }
    resolve_parametrizations(adapter_, file);
    for (auto& [key, tensor] : base.tensors) by_canonical_name_[get_canonical_name(key)] = &tensor;
  }

  void run() {
    base_.trained_as = text_or(config_.root()["auto_mapping"]["base_model_class"], base_.trained_as);
    std::vector<std::string> layers, embeddings;
    for (const auto& [key, tensor] : adapter_) {
      llvm::StringRef layer = key;
      if (layer.consume_back(".lora_A.weight")) layers.push_back(layer.str());
      if (layer.consume_back(".lora_embedding_A")) embeddings.push_back(layer.str());
      if (!key.contains("lora_")) replace(key, tensor);
    }
    for (const std::string& layer : layers) add_update(layer);
    for (const std::string& layer : embeddings) add_embedding_update(layer);
    for (const auto& [key, tensor] : adapter_) {
      if (key.contains("lora_")) reject_key(key, "is of a kind that Diecast does not merge");
    }
  }

 private:
  [[noreturn]] void reject_key(const std::string& key, std::string_view cause) const {
    reject("{}: {} {}; merge the adapter into its base with PEFT's merge_and_unload(), if that base is {}",
           file_.string(), to_printable(key), cause, base_.path.string());
  }

  // The base's keys may have a prefix.
  StoredTensor* find(const std::string& name) const {
    if (by_canonical_name_.contains(name)) return by_canonical_name_.at(name);
    StoredTensor* found = nullptr;
    for (const auto& [other, tensor] : by_canonical_name_) {
      if (other.ends_with("." + name) && std::exchange(found, tensor))
        reject_key(name, "matches several keys of the base (select one model with --weights-prefix)");
    }
    return found;
  }

  Target get_target(const std::string& key) const {
    const std::string name = get_canonical_name(key);
    const bool may_be_text_tower = !key.starts_with("vision_model.") &&
                                   by_canonical_name_.contains("text_model." + name) &&
                                   !base_.trained_as.contains("Vision");
    if (may_be_text_tower || base_.trained_as.contains("Text"))
      reject_key(key, "may belong to the text tower, which Diecast does not compute");
    if (StoredTensor* unsplit = find(name)) return {unsplit};
    static const llvm::Regex half(R"(\.mlp\.(gate|up)_proj\.)");
    return {find(half.sub(".mlp.weights_in.", name)), name.contains(".up_proj."), 2};
  }

  Target get_existing_target(const std::string& key) const {
    const Target target = get_target(key);
    if (!target.tensor || target.tensor->shape.empty()) reject_key(key, "is not in the base");
    return target;
  }

  // A new head has no weight to replace.
  void replace(const std::string& key, const StoredTensor& trained) {
    const Target target = get_target(key);
    if (!target.tensor) {
      // transformers' timm_wrapper has this prefix in memory, but not in the files that it saves.
      llvm::StringRef name = key;
      if (!find_key(base_.tensors, "timm_model.patch_embed.proj.weight")) name.consume_front("timm_model.");
      base_.tensors[base_.prefix + name.str()] = trained;
    } else if (target.partition_count == 1) {
      *target.tensor = trained;
    } else {
      expect_count(key, trained, get_existing_target(key).rows() * target.columns());
      target.update_matrix([trained](Matrix half) { trained.read(std::span(half.data(), half.size())); });
    }
  }

  void expect_count(const std::string& key, const StoredTensor& tensor, std::int64_t count) const {
    if (count_elements(tensor.shape) != count)
      reject_key(key, fmt::format("has shape [{}]; expected {} elements, to match the base",
                                  fmt::join(tensor.shape, ", "), count));
  }

  std::optional<StoredTensor> take(const std::string& key, std::int64_t count) {
    auto entry = adapter_.extract(key);
    if (!entry) return std::nullopt;
    expect_count(key, entry.mapped(), count);
    return entry.mapped();
  }

  double get_scale(const std::string& layer, std::int64_t rank) const {
    const Node config = config_.root(), patterns = config["alpha_pattern"];
    // The first in the file that matches.
    std::map<std::pair<int, int>, double> matching;
    for (const auto& entry : patterns.json().items()) {
      const Node value = patterns[entry.key()];
      if (matches(value, entry.key(), layer))
        matching[{value.location().line, value.location().column}] = value.real();
    }
    const double alpha = matching.empty() ? real_or(config["lora_alpha"], 8) : matching.begin()->second;
    return alpha / (flag_or(config["use_rslora"], false) ? std::sqrt(rank) : static_cast<double>(rank));
  }

  static bool matches(const Node& error_node, const std::string& pattern, const std::string& layer) try {
    return std::regex_match(layer, std::regex(R"((.*\.)?()" + pattern + ")"));
  } catch (const std::regex_error&) {
    error_node.reject("cannot parse the regular expression {:?}; use the layer's name", pattern);
  }

  // W + scale · B·A, with a convolution's kernel flattened to one row. DoRA then rescales each row to a
  // learned norm.
  void add_update(const std::string& layer) {
    // PEFT adapts a MultiheadAttention's fused input projection, and wraps its out_proj with the same alpha.
    const std::string parameter = layer + (get_target(layer + ".in_proj_weight").tensor ? ".in_proj_" : ".");
    llvm::StringRef configured_layer = layer;
    configured_layer.consume_back(".base_layer.out_proj");
    const Target weight = get_existing_target(parameter + "weight");
    const Dims& shape = adapter_.at(layer + ".lora_A.weight").shape;
    const std::int64_t rank = shape.empty() ? 1 : std::max<std::int64_t>(shape[0], 1);
    const std::optional<StoredTensor> a = take(layer + ".lora_A.weight", rank * weight.columns());
    const std::optional<StoredTensor> b = take(layer + ".lora_B.weight", weight.rows() * rank);
    const std::optional<StoredTensor> norms = take(layer + ".lora_magnitude_vector", weight.rows());
    if (!b) reject_key(layer, "has lora_A without lora_B");
    const double scale = get_scale(configured_layer.str(), rank);
    weight.update_matrix([=](Matrix w) {
      w += scale * Matrix(read_values(*b).data(), w.rows(), rank) *
           Matrix(read_values(*a).data(), rank, w.cols());
      if (!norms) return;
      for (const auto [row, norm] : llvm::enumerate(read_values(*norms)))
        w.row(row) *= norm / w.row(row).norm();
    });
    if (const std::optional<StoredTensor> bias_update = take(layer + ".lora_B.bias", weight.rows())) {
      get_existing_target(parameter + "bias").update_matrix([=](Matrix bias) {
        bias += scale * Matrix(read_values(*bias_update).data(), bias.rows(), 1);
      });
    }
  }

  // W + scale · (B·A)ᵀ, for an nn.Embedding such as CLIP's position table.
  void add_embedding_update(const std::string& layer) {
    const Target weight = get_existing_target(layer + ".weight");
    const Dims& shape = adapter_.at(layer + ".lora_embedding_A").shape;
    const std::int64_t rank = shape.empty() ? 1 : std::max<std::int64_t>(shape[0], 1);
    const std::optional<StoredTensor> a = take(layer + ".lora_embedding_A", rank * weight.rows());
    const std::optional<StoredTensor> b = take(layer + ".lora_embedding_B", weight.columns() * rank);
    if (!b) reject_key(layer, "has lora_embedding_A without lora_embedding_B");
    weight.update_matrix([=, scale = get_scale(layer, rank)](Matrix w) {
      std::vector<double> a_values = read_values(*a), b_values = read_values(*b);
      w += (scale * Matrix(b_values.data(), w.cols(), rank) * Matrix(a_values.data(), rank, w.rows()))
               .eval()
               .transpose();
    });
  }

  fs::path file_;
  Document config_;
  Checkpoint& base_;
  TensorFile adapter_;  // tensors that are not merged yet
  std::map<std::string, StoredTensor*> by_canonical_name_;
};

}  // namespace

std::optional<fs::path> find_adapter(const fs::path& path) {
  if (!fs::is_directory(path)) return path.stem() == "adapter_model" ? std::optional(path) : std::nullopt;
  if (fs::exists(path / "adapter_model.bin") && !fs::exists(path / "adapter_model.safetensors"))
    return path / "adapter_model.bin";
  const bool is_there = fs::exists(path / kConfigName) || fs::exists(path / "adapter_model.safetensors");
  return is_there ? std::optional(path / "adapter_model.safetensors") : std::nullopt;
}

void merge_adapter(const fs::path& file, Checkpoint& base) { Merger(file, base).run(); }

}  // namespace diecast
