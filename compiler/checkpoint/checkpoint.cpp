#include "compiler/checkpoint/checkpoint.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Regex.h>

#include <set>

#include "compiler/checkpoint/adapter.h"
#include "compiler/checkpoint/parametrizations.h"
#include "compiler/config/library_config.h"
#include "compiler/io/tensors/distributed_checkpoint.h"
#include "compiler/support/printable.h"

namespace diecast {

namespace fs = std::filesystem;

namespace {

// torch.compile, activation checkpointing and FSDP each insert a wrapper module between a layer and its
// parent.
std::string strip_wrappers(std::string key) {
  key.insert(0, ".");
  for (const std::string_view wrapper :
       {"._orig_mod.", "._checkpoint_wrapped_module.", "._fsdp_wrapped_module."}) {
    for (std::size_t at = 0; (at = key.find(wrapper)) != key.npos;) key.replace(at, wrapper.size(), ".");
  }
  return key.substr(1);
}

// DINOv2's training code keeps block N as blocks.CHUNK.N.
std::string strip_chunk_index(const std::string& key) {
  static const llvm::Regex chunked(R"((^|\.)blocks\.[0-9]+\.([0-9]+\.(norm[12]|attn|mlp|ls[12])\.))");
  return key.contains("blocks.") ? chunked.sub(R"(\1blocks.\2)", key) : key;
}

// A model in stages has names of the same form, but counts its blocks from 0 in each.
bool has_chunks(const TensorFile& saved) {
  std::set<std::string> chunked, normalized;
  for (const auto& [key, tensor] : saved) {
    const std::string unwrapped = strip_wrappers(key), unchunked = strip_chunk_index(unwrapped);
    if (unchunked == unwrapped) continue;
    chunked.insert(unwrapped);
    normalized.insert(unchunked);
  }
  return !chunked.empty() && normalized.size() == chunked.size();
}

// A state_dict that was saved on one rank of FSDP or ZeRO-3 lacks the other ranks' partitions.
void reject_partitioned_parameters(const Checkpoint& checkpoint) {
  for (const auto& [key, tensor] : checkpoint.tensors) {
    if (key.ends_with("_flat_param")) {
      reject("{}: {} is one rank's shard of an FSDP flat parameter; {}", checkpoint.path.string(),
             to_printable(key), kFullStateDictHint);
    }
    if (key.ends_with(".weight") && tensor.shape == Dims{0}) {
      reject(
          "{}: {} is empty, as in a model that DeepSpeed ZeRO-3 or FSDP has sharded; consolidate a DeepSpeed "
          "checkpoint with `python zero_to_fp32.py . consolidated` in its directory, or save a full "
          "state_dict",
          checkpoint.path.string(), to_printable(key));
    }
  }
}

// Returns the path of the model's weights in a directory, or an empty path.
fs::path find_model_weights(const fs::path& directory) {
  if (directory.empty()) return {};
  if (fs::exists(directory / "config.json")) {
    const Document config = Document::read(directory / "config.json");
    if (config.root().has("transformers_weights"))
      return directory / fs::path(config.root()["transformers_weights"].text()).filename();
  }
  return find_checkpoint(directory).value_or(fs::path());
}

// The config beside a file belongs to it only if the file has a library's standard name.
void record_origin(Checkpoint& checkpoint) {
  const std::string name = checkpoint.path.filename();
  const fs::path directory = fs::absolute(checkpoint.path).parent_path();
  const bool has_usual_name = name.starts_with("model.safetensors") || name.starts_with("pytorch_model.bin");
  if (!has_usual_name || !fs::exists(directory / "config.json")) return;
  const Document config = Document::read(directory / "config.json");
  if (!is_library_config(config.value)) return;
  checkpoint.saved_directory = directory;
  checkpoint.trained_as = get_class(config.root());
}

}  // namespace

std::string Checkpoint::normalize_key(const std::string& saved) const {
  return had_chunks ? strip_chunk_index(strip_wrappers(saved)) : strip_wrappers(saved);
}

Checkpoint normalize_checkpoint(const fs::path& path, const TensorFile& saved, const std::string& prefix) {
  Checkpoint checkpoint{path, {}, "", {}, "", has_chunks(saved)};
  checkpoint.prefix =
      checkpoint.normalize_key(prefix.empty() || prefix.ends_with('.') ? prefix : prefix + ".");
  for (const auto& [key, tensor] : saved) {
    const std::string normalized = checkpoint.normalize_key(key);
    if (normalized.starts_with(checkpoint.prefix) && !checkpoint.tensors.emplace(normalized, tensor).second) {
      reject("{}: it has {} both with and without a wrapper's name; save one copy of the model",
             path.string(), to_printable(normalized));
    }
  }
  if (checkpoint.tensors.empty() && !saved.empty()) {
    reject("{}: no key starts with \"{}\"; it has {}; correct --weights-prefix", path.string(),
           checkpoint.prefix, format_sample_keys(saved));
  }
  reject_partitioned_parameters(checkpoint);
  resolve_parametrizations(checkpoint.tensors, path);
  return checkpoint;
}

Checkpoint read_checkpoint(const fs::path& weights, const fs::path& model_directory,
                           const std::string& prefix) {
  std::optional<fs::path> adapter = find_adapter(weights.empty() ? model_directory : weights);
  fs::path base = weights;
  if (fs::is_directory(weights)) base = find_model_weights(weights);
  if (weights.empty() || (adapter && (base.empty() || base == *adapter)))
    base = find_model_weights(model_directory);
  // A model directory that has an adapter and no weights leaves only the base to --weights.
  if (!adapter && find_adapter(model_directory) && find_model_weights(model_directory).empty())
    adapter = find_adapter(model_directory);
  if (adapter && base.empty()) {
    reject(
        "{}: this is an adapter without its base model; give the base's directory as MODEL and this as "
        "--weights, or put the base's weights beside it",
        adapter->string());
  }
  if (base.empty()) base = weights;
  if (base.empty()) return {};

  Checkpoint checkpoint = normalize_checkpoint(base, read_tensors(base), prefix);
  record_origin(checkpoint);
  if (adapter) merge_adapter(*adapter, checkpoint);
  return checkpoint;
}

const std::string* find_key(const TensorFile& tensors, const std::string& name) {
  const std::string dotted = "." + name;
  for (const auto& [key, tensor] : tensors) {
    // Recent vit-pytorch stores an empty class token where it has none.
    if ((key == name || key.ends_with(dotted)) && !std::ranges::contains(tensor.shape, 0)) return &key;
  }
  return nullptr;
}

std::string format_truncated_list(const std::vector<std::string>& keys, std::size_t max) {
  const std::size_t shown = std::min(keys.size(), max);
  return to_printable(
      fmt::format("{}{}", fmt::join(std::span(keys).first(shown), ", "),
                  shown < keys.size() ? fmt::format(" and {} more", keys.size() - shown) : ""));
}

std::string format_sample_keys(const TensorFile& tensors) {
  // Omits biases and later blocks, whose keys follow the same pattern as the others.
  static const llvm::Regex repetitive(R"(bias$|^[^0-9]*[._][1-9][0-9]*\.)");
  std::vector<std::string> keys;
  llvm::append_range(keys, llvm::make_first_range(tensors));
  std::ranges::stable_partition(keys, [](const std::string& key) { return !repetitive.match(key); });
  return format_truncated_list(keys, 8);
}

}  // namespace diecast
