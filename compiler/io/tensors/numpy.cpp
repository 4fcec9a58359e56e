#include "compiler/io/tensors/numpy.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "compiler/io/file_names.h"
#include "compiler/io/tensors/results.h"
#include "compiler/io/tensors/strided_array.h"
#include "compiler/support/input_error.h"

namespace diecast {
namespace {

constexpr std::string_view kSuffix = ".npy";

[[noreturn]] void reject_header(const std::string& location) {
  reject("{}: its .npy header is corrupt: save it again", location);
}

// The header is a Python dict: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
std::string_view get_value(std::string_view key, std::string_view header, const std::string& location) {
  const std::size_t at = header.find(fmt::format("'{}':", key));
  const std::size_t start = at == header.npos ? at : header.find_first_not_of(' ', at + key.size() + 3);
  if (start == header.npos) reject_header(location);
  return header.substr(start);
}

Dims parse_shape(std::string_view text, const std::string& location) {
  std::string numbers(text.substr(0, text.find(')')));
  std::ranges::replace_if(numbers, [](char c) { return c == '(' || c == ',' || c == 'L'; }, ' ');
  std::istringstream stream(numbers);
  Dims shape;
  while (!(stream >> std::ws).eof()) {
    std::int64_t size = 0;
    if (!(stream >> size)) reject_header(location);
    shape.push_back(size);
  }
  return shape;
}

// `code` is as in f4, without the byte order.
std::string get_dtype(std::string_view code) {
  static const std::map<std::string_view, std::string> kNames = {
      {"f8", "F64"}, {"f4", "F32"}, {"f2", "F16"}, {"i8", "I64"}, {"i4", "I32"}, {"i2", "I16"},
      {"i1", "I8"},  {"u8", "U64"}, {"u4", "U32"}, {"u2", "U16"}, {"u1", "U8"},  {"b1", "BOOL"}};
  const auto name = kNames.find(code);
  return name != kNames.end() ? name->second : fmt::format("numpy '{}'", code);
}

StoredTensor read_array(const Bytes& file, const std::string& location) {
  if (file.first(kNpyMagic.size()) != kNpyMagic) reject_header(location);
  const bool first_version = file.number<std::uint8_t>(6) == 1;
  const std::uint64_t start = first_version ? 10 : 12;
  const std::uint64_t length = first_version ? file.number<std::uint16_t>(8) : file.number<std::uint32_t>(8);
  const std::string header = file.slice(start, length).text();

  const std::string_view type = get_value("descr", header, location);
  if (type.size() < 4) reject_header(location);
  StridedArray array{
      .dtype = type[0] == '[' ? "numpy record" : get_dtype(type.substr(2, type.find('\'', 2) - 2)),
      .shape = parse_shape(get_value("shape", header, location), location),
      .strides = {},
      .big_endian = type[1] == '>'};
  get_checked_element_count(array.shape, location);
  array.strides = get_row_major_strides(array.shape);
  if (get_value("fortran_order", header, location).starts_with("True")) {
    array.strides = get_row_major_strides({array.shape.rbegin(), array.shape.rend()});
    std::ranges::reverse(array.strides);
  }
  return make_stored_tensor(array, file.from(start + length), location);
}

Bytes encode_npy_file(std::string_view type, const Dims& shape, const Bytes& data) {
  std::string header = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}", type,
                                   fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  header.append(-(header.size() + 11) % 64, ' ');  // aligns the data
  header.push_back('\n');
  const std::string version_and_length = {1, 0, static_cast<char>(header.size()),
                                          static_cast<char>(header.size() >> 8)};
  return std::string(kNpyMagic) + version_and_length + header + data;
}

// As an array of str, which NumPy loads without pickle.
Bytes encode_npy_file(std::span<const std::string> paths) {
  std::size_t longest = 1;
  for (const std::string& path : paths) longest = std::max(longest, decode_file_name(path).size());
  const auto fetch = [=](std::uint64_t row, std::uint64_t offset, std::span<char> into) {
    std::u32string points = decode_file_name(paths[row]);
    points.resize(longest);
    Bytes::viewing(std::as_bytes(std::span(points))).read(offset, into);
  };
  return encode_npy_file(fmt::format("<U{}", longest), {std::ssize(paths)},
                         Bytes::of_rows(paths.size(), 4 * longest, fetch));
}

}  // namespace

TensorFile read_npy(const Bytes& file) { return {{"", read_array(file, file.name())}}; }

TensorFile read_npz(const ZipMembers& members) {
  TensorFile tensors;
  for (const auto& [member, bytes] : members) {
    if (!member.ends_with(kSuffix)) continue;
    const std::string name = member.substr(0, member.size() - kSuffix.size());
    tensors[name] = read_array(bytes, fmt::format("{}: array '{}'", bytes.name(), name));
  }
  return tensors;
}

void write_npy(std::ostream& stream, const FloatTensor& tensor) {
  stream << encode_npy_file("<f4", tensor.shape, tensor.values);
}

void write_npz(const std::filesystem::path& path, std::span<const FloatTensor> tensors,
               std::span<const std::string> row_files) {
  ZipMembers members;
  for (const FloatTensor& tensor : tensors)
    members.emplace(tensor.name + std::string(kSuffix), encode_npy_file("<f4", tensor.shape, tensor.values));
  if (!row_files.empty()) members.emplace(kRowFiles + std::string(kSuffix), encode_npy_file(row_files));
  write_zip(path, members);
}

}  // namespace diecast
