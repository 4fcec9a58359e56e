#include "compiler/importers/imported_config.h"

#include "compiler/config/schema.h"
#include "compiler/support/block_key.h"

namespace diecast {

std::int64_t ImportedConfig::size(const std::string& name, int axis) const {
  const std::string* key = find_key(checkpoint.tensors, name);
  if (!key || std::ssize(checkpoint.tensors.at(*key).shape) < std::max(axis + 1, -axis))
    reject("{}: it has no {}, so it is not a model that Diecast knows; describe it as a stack", path.string(),
           name);
  const Dims& shape = checkpoint.tensors.at(*key).shape;
  const std::int64_t size = shape[axis < 0 ? std::ssize(shape) + axis : axis];
  if (size == 0) reject("{}: {} is empty; save the checkpoint again", path.string(), name);
  return size;
}

std::int64_t ImportedConfig::count_blocks(const std::string& pattern, std::int64_t first) const {
  std::int64_t count = 0;
  while (count < 1000 && has(format_block_key(pattern, first + count))) ++count;
  return count;
}

void ImportedConfig::note(std::string_view key, std::string_view hint) {
  notes += fmt::format("//   {}: {}\n", key, hint);
}

void ImportedConfig::unknown(const char* key, std::string_view hint) {
  keys[key] = nullptr;
  note(key, hint);
}

std::string ImportedConfig::text() const {
  Json named = keys;
  named["name"] = path.stem();
  return heading +
         "// These keys cannot be inferred from the checkpoint. Replace each null with what the model was "
         "trained with.\n" +
         notes + format_json(remove_defaults(named));
}

}  // namespace diecast
