#include "compiler/io/tensors/pytorch.h"

#include <algorithm>
#include <cstdio>

#include "compiler/io/tensors/state_dict.h"
#include "compiler/io/tensors/strided_array.h"
#include "compiler/support/input_error.h"

namespace diecast {
namespace {

using Kind = Pickled::Kind;
using Storages = std::map<std::string, Bytes>;

struct ElementType {
  std::string_view global;
  const char* dtype;
  int bytes;
};

// Older dtypes each have a storage class. Newer ones use untyped storage.
constexpr ElementType kElementTypes[] = {
    {"DoubleStorage", "F64", 8},
    {"FloatStorage", "F32", 4},
    {"HalfStorage", "F16", 2},
    {"BFloat16Storage", "BF16", 2},
    {"LongStorage", "I64", 8},
    {"IntStorage", "I32", 4},
    {"ShortStorage", "I16", 2},
    {"CharStorage", "I8", 1},
    {"ByteStorage", "U8", 1},
    {"BoolStorage", "BOOL", 1},
    {"ComplexFloatStorage", "C64", 8},
    {"ComplexDoubleStorage", "C128", 16},
    {"QInt32Storage", "qint32", 4},
    {"uint16", "U16", 2},
    {"uint32", "U32", 4},
    {"uint64", "U64", 8},
    {"float8_e5m2", "F8_E5M2", 1},
    {"float8_e4m3fn", "F8_E4M3", 1},
};

// The module is left out: it is torch.cuda in old files that were saved on a GPU.
ElementType get_type(const std::string& global) {
  const ElementType* found =
      std::ranges::find(kElementTypes, global.substr(global.rfind('.') + 1), &ElementType::global);
  return found == std::end(kElementTypes) ? ElementType{"", global.c_str(), 1} : *found;
}

struct StorageId {
  std::string type, key;
  std::int64_t offset = 0;  // before PyTorch 0.4.1, a storage could be a view of another
};

// ('storage', type, key, device, size, view)
std::optional<StorageId> storage_id(const Pickled& object) {
  if (object.kind != Kind::kPersistent) return std::nullopt;
  const Pickled& id = *object.arguments;
  if (id[0].text == "storage") return StorageId{id[1].text, id[2].text, id[5][1].integer};
  // Protocol 0 holds the tuple as Python prints it.
  char type[64], key[64];
  if (std::sscanf(id.text.c_str(), "('storage', <class '%63[^']'>, '%63[^']'", type, key) != 2)
    return std::nullopt;
  return StorageId{type, key};
}

Dims get_dims(const Pickled& tuple, const std::string& location) {
  Dims dims;
  for (const Pickled* item : tuple.items) dims.push_back(item->kind == Kind::kInteger ? item->integer : -1);
  if (tuple.kind != Kind::kContainer)
    reject("{}: has no shape, so the file is corrupt: save it again", location);
  return dims;
}

// (storage, offset, shape, strides, requires_grad, hooks, dtype)
StoredTensor rebuild(const Pickled& arguments, const Storages& storages, bool big_endian,
                     const std::string& location) {
  const std::optional<StorageId> id = storage_id(arguments[0]);
  if (!id || !storages.contains(id->key)) {
    reject("{}: its values are not in the file: save the checkpoint again with torch.save", location);
  }
  const ElementType type = get_type(arguments[6].kind == Kind::kGlobal ? arguments[6].text : id->type);
  const StridedArray array{type.dtype, get_dims(arguments[2], location), get_dims(arguments[3], location),
                           big_endian};
  const std::int64_t offset = get_checked_element_count({id->offset}, location) +
                              get_checked_element_count({arguments[1].integer}, location);
  return make_stored_tensor(array, storages.at(id->key).from(offset * type.bytes), location);
}

TensorFile rebuild_all(const Pickle& pickle, const Storages& storages, bool big_endian,
                       const std::string& file) {
  TensorFile tensors;
  for (const auto& [name, arguments] : find_tensors(pickle.root(), file)) {
    tensors[name] = rebuild(*arguments, storages, big_endian, fmt::format("{}: tensor '{}'", file, name));
  }
  return tensors;
}

}  // namespace

std::optional<TensorFile> read_pytorch_zip(const ZipMembers& members) {
  for (const auto& [name, bytes] : members) {
    const std::string directory = name.substr(0, name.find('/') + 1);
    if (name != directory + "data.pkl") continue;
    const std::string data = directory + "data/";
    Storages storages;
    for (const auto& [member, storage] : members) {
      if (member.starts_with(data)) storages.emplace(member.substr(data.size()), storage);
    }
    const auto order = members.find(directory + "byteorder");
    const bool big_endian = order != members.end() && order->second.first(3) == "big";
    TensorFile tensors = rebuild_all(Pickle(bytes), storages, big_endian, bytes.name());
    if (tensors.empty() && members.contains(directory + "constants/0")) {
      reject(
          "{}: is a frozen TorchScript archive, whose weights are unnamed constants; save the module without "
          "torch.jit.freeze or optimize_for_inference",
          bytes.name());
    }
    return tensors;
  }
  return std::nullopt;
}

bool is_pytorch_stream(std::string_view first_bytes) {
  // PyTorch's magic number, as the binary and the text protocols pickle it.
  return first_bytes.substr(0, 32).find("\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19") !=
             first_bytes.npos ||
         first_bytes.starts_with("L119547037146038801333356L");
}

TensorFile read_pytorch_stream(const Bytes& file) {
  Bytes rest = file;
  // The magic number, the format's version and a note on the system. The data is always little-endian.
  for (int skipped = 0; skipped < 3; ++skipped) rest = rest.from(Pickle(rest).size());
  const Pickle pickle(rest);
  const Pickle keys(rest.from(pickle.size()));
  rest = rest.from(pickle.size() + keys.size());

  std::map<std::string, int> widths;
  for (const Pickled& object : pickle.objects()) {
    if (const auto id = storage_id(object)) widths.emplace(id->key, get_type(id->type).bytes);
  }
  Storages storages;
  for (const Pickled* key : keys.root().items) {
    const std::int64_t size =
        get_checked_element_count({rest.number<std::int64_t>(0)}, file.name()) * widths[key->text];
    storages.emplace(key->text, rest.slice(8, size));
    rest = rest.from(8 + size);
  }
  return rebuild_all(pickle, storages, false, file.name());
}

}  // namespace diecast
