#include "compiler/io/tensors/tensors.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "compiler/io/failed_download.h"
#include "compiler/io/files.h"
#include "compiler/io/tensors/distributed_checkpoint.h"
#include "compiler/io/tensors/numpy.h"
#include "compiler/io/tensors/pytorch.h"
#include "compiler/io/tensors/safetensors.h"
#include "compiler/support/input_error.h"

namespace diecast {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

constexpr std::size_t kMaxIndexBytes = 64 << 20;

// Detects the format from the content, since checkpoint extensions are arbitrary.
TensorFile read_by_content(const Bytes& file) {
  const std::string start = file.first(32);
  if (start.size() > 8 && start.substr(4, 5) == "\0\0\0\0{"sv) return read_safetensors(file);
  if (start.starts_with(kNpyMagic)) return read_npy(file);
  if (is_pytorch_stream(start)) return read_pytorch_stream(file);
  if (start.starts_with("PK\3\4")) {
    const ZipMembers members = read_zip(file);
    std::optional<TensorFile> checkpoint = read_pytorch_zip(members);
    return checkpoint ? std::move(*checkpoint) : read_npz(members);
  }
  reject_failed_download(file);
  if (start.starts_with("\x1f\x8b")) reject("{}: is compressed with gzip: unpack it first", file.name());
  if (start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) {
    reject("{}: is a raw pickle: write it with torch.save or numpy.savez", file.name());
  }
  reject("{}: is not a safetensors, PyTorch, .npy or .npz file: check the path", file.name());
}

TensorFile read_file(const fs::path& path) {
  TensorFile tensors = read_by_content(Bytes(path));
  if (tensors.empty()) reject("{}: holds no tensors: check the path", path.string());
  return tensors;
}

TensorFile read_shards(const fs::path& index) {
  reject_failed_download(Bytes(index));
  const auto json = nlohmann::json::parse(read_text(index, kMaxIndexBytes), nullptr, false);
  const auto map = json.find("weight_map");
  if (map == json.end() || !map->is_object() || !std::ranges::all_of(*map, &nlohmann::json::is_string)) {
    reject(
        "{}: is not an index of shards, having no valid \"weight_map\": name the checkpoint or its directory",
        index.string());
  }
  std::map<fs::path, TensorFile> shards;
  TensorFile tensors;
  for (const auto& [name, value] : map->items()) {
    const fs::path shard = value.get<std::string>();
    if (shard.has_parent_path() || !fs::exists(index.parent_path() / shard)) {
      reject(
          "{}: its shard '{}' is not in the same directory, so the download is incomplete: fetch that file",
          index.string(), shard.string());
    }
    if (!shards.contains(shard)) shards[shard] = read_file(index.parent_path() / shard);
    if (!tensors.insert(shards[shard].extract(name)).inserted) {
      reject("{}: '{}' is not in its shard '{}': download the index and the shards of one revision",
             index.string(), name, shard.string());
    }
  }
  return tensors;
}

// What PEFT and transformers' Trainer save beside a model, and Lightning beside FSDP shards.
bool is_side_file(const fs::path& path) {
  const std::string name = path.filename();
  if (name == "meta.pt") return fs::exists(path.parent_path() / ".metadata");
  return std::ranges::any_of(std::array{"adapter_model.", "training_args.", "optimizer.", "scheduler.",
                                        "scaler.", "rng_state", "._"},
                             [&](const char* start) { return name.starts_with(start); });
}

}  // namespace

std::optional<fs::path> find_checkpoint(const fs::path& directory) {
  std::error_code error;
  for (const char* name : {"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
                           "pytorch_model.bin.index.json"}) {
    if (fs::exists(fs::symlink_status(directory / name, error))) return directory / name;
  }
  const std::set<fs::path> extensions = {".safetensors", ".pt", ".pth", ".bin", ".ckpt", ".tar"};
  std::set<std::string> indexes, files;
  for (const fs::path& path : fs::directory_iterator(directory, error)) {
    if (is_side_file(path)) continue;
    if (path.string().ends_with(".index.json")) indexes.insert(path.filename());
    if (extensions.contains(path.extension())) files.insert(path.filename());
  }
  const std::set<std::string>& found = indexes.empty() ? files : indexes;
  if (found.empty()) return std::nullopt;
  if (found.size() > 1) {
    for (const std::string& name : found) reject_distributed_checkpoint(directory / name);
    reject("{}: holds several checkpoints ({}): name one of them", directory.string(),
           fmt::join(found, ", "));
  }
  return directory / *found.begin();
}

TensorFile read_tensors(const fs::path& path) {
  std::error_code error;
  const std::optional<fs::path> file = fs::is_directory(path, error) ? find_checkpoint(path) : path;
  reject_distributed_checkpoint(file.value_or(path));
  if (!file) {
    reject(
        "{}: holds no checkpoint, such as model.safetensors or pytorch_model.bin: download one, or name its "
        "file",
        path.string());
  }
  return file->extension() == ".json" ? read_shards(*file) : read_file(*file);
}

}  // namespace diecast
