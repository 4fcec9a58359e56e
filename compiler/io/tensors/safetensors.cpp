#include "compiler/io/tensors/safetensors.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <ranges>

#include "compiler/io/file_names.h"
#include "compiler/io/tensors/results.h"
#include "compiler/io/tensors/strided_array.h"
#include "compiler/support/input_error.h"

namespace diecast {
namespace {

using Json = nlohmann::json;

constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;  // the limit in the safetensors specification

Dims read_integers(const Json& entry, const char* key, const std::string& location) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() || !std::ranges::all_of(*list, &Json::is_number_unsigned)) {
    reject("{}: has no valid \"{}\", so the header is corrupt: download or save it again", location, key);
  }
  return list->get<Dims>();
}

StoredTensor read_entry(const Json& entry, const Bytes& data, const std::string& location) {
  const Dims shape = read_integers(entry, "shape", location);
  const Dims range = read_integers(entry, "data_offsets", location);
  const auto dtype = entry.find("dtype");
  if (dtype == entry.end() || !dtype->is_string() || range.size() != 2 || range[0] < 0 ||
      range[1] < range[0]) {
    reject("{}: has no valid type and offsets, so the header is corrupt: download or save it again",
           location);
  }
  const std::int64_t count = get_checked_element_count(shape, location), size = range[1] - range[0];
  const StridedArray array{dtype->get<std::string>(), shape, get_row_major_strides(shape)};
  if (const auto width = element_bytes(array.dtype); width && size != count * *width) {
    reject("{}: has {} bytes; expected {} for its shape and dtype: download or save it again", location, size,
           count * *width);
  }
  return make_stored_tensor(array, data.slice(range[0], size), location);
}

}  // namespace

TensorFile read_safetensors(const Bytes& file) {
  const auto header_bytes = file.number<std::uint64_t>(0);
  const Json header = header_bytes > kMaxHeaderBytes
                          ? Json()
                          : Json::parse(file.slice(8, header_bytes).text(), nullptr, false);
  if (!header.is_object()) {
    reject("{}: its safetensors header is corrupt: download or save it again", file.name());
  }
  const Bytes data = file.from(8 + header_bytes);
  TensorFile tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    tensors[name] = read_entry(entry, data, fmt::format("{}: tensor '{}'", file.name(), name));
  }
  return tensors;
}

void write_safetensors(std::ostream& stream, std::span<const FloatTensor> tensors,
                       std::span<const std::string> row_files) {
  Json entries = Json::object();
  if (!row_files.empty()) {
    entries["__metadata__"][kRowFiles] =
        fmt::format("[{}]", fmt::join(row_files | std::views::transform(quote_as_json), ","));
  }
  std::size_t end = 0;
  for (const FloatTensor& tensor : tensors) {
    const std::size_t begin = end;
    end += tensor.values.size();
    entries[tensor.name] = {{"dtype", "F32"}, {"shape", tensor.shape}, {"data_offsets", {begin, end}}};
  }
  std::string header = entries.dump(-1, ' ', false, Json::error_handler_t::replace);
  header.append(-header.size() % 8, ' ');  // aligns the data
  const std::uint64_t header_bytes = header.size();
  stream.write(reinterpret_cast<const char*>(&header_bytes), sizeof header_bytes);
  stream << header;
  for (const FloatTensor& tensor : tensors) stream << tensor.values;
}

}  // namespace diecast
