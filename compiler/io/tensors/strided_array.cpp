#include "compiler/io/tensors/strided_array.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <tuple>

#include "compiler/support/input_error.h"

namespace diecast {
namespace {

constexpr std::int64_t kMaxElements = std::int64_t{1} << 40;
constexpr std::size_t kMaxAxes = 32;
constexpr std::size_t kChunkElements = 1 << 16;

float from_f16(std::uint16_t bits) {
  const std::uint32_t magnitude = (bits & 0x7fffU) << 13;
  // The multiplication adjusts the exponent bias, and also handles subnormals.
  const float value = (bits & 0x7c00U) == 0x7c00U ? std::bit_cast<float>(magnitude | 0x7f800000U)
                                                  : std::bit_cast<float>(magnitude) * 0x1p112F;
  return bits & 0x8000U ? -value : value;
}

float from_bf16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

float from_e5m2(std::uint8_t bits) { return from_f16(bits << 8); }

float from_e4m3(std::uint8_t bits) {
  if ((bits & 0x7fU) == 0x7fU) return std::numeric_limits<float>::quiet_NaN();
  return from_f16((bits & 0x80U) << 8 | (bits & 0x7fU) << 7) * 256;
}

template <class Real>
using Decode = void (*)(const char* bytes, std::span<Real> values);

template <class Stored, auto kValue, class Real>
void decode(const char* bytes, std::span<Real> values) {
  for (Real& value : values) {
    Stored stored;
    std::memcpy(&stored, bytes, sizeof stored);
    value = static_cast<Real>(kValue(stored));
    bytes += sizeof stored;
  }
}

struct Type {
  std::string_view name;
  int bytes;
  std::tuple<Decode<float>, Decode<double>> decoders;
};

template <class Stored, auto kValue = std::identity{}>
constexpr Type type(std::string_view name) {
  return {name, sizeof(Stored), {decode<Stored, kValue, float>, decode<Stored, kValue, double>}};
}

constexpr Type kTypes[] = {
    type<double>("F64"),
    type<float>("F32"),
    type<std::uint16_t, from_f16>("F16"),
    type<std::uint16_t, from_bf16>("BF16"),
    type<std::uint8_t, from_e5m2>("F8_E5M2"),
    type<std::uint8_t, from_e4m3>("F8_E4M3"),
    type<std::int64_t>("I64"),
    type<std::int32_t>("I32"),
    type<std::int16_t>("I16"),
    type<std::int8_t>("I8"),
    type<std::uint64_t>("U64"),
    type<std::uint32_t>("U32"),
    type<std::uint16_t>("U16"),
    type<std::uint8_t>("U8"),
    type<std::uint8_t>("BOOL"),
};

const Type* find_type(std::string_view name) {
  const Type* found = std::ranges::find(kTypes, name, &Type::name);
  return found == std::end(kTypes) ? nullptr : found;
}

// The elements from the first to the last, gaps included.
std::int64_t get_extent(const StridedArray& array, const std::string& location) {
  const std::int64_t count = get_checked_element_count(array.shape, location);
  if (array.strides.size() != array.shape.size()) {
    reject("{}: has {} strides; expected {}, one for each axis: the file is corrupt, so save it again",
           location, array.strides.size(), array.shape.size());
  }
  if (count == 0) return 0;
  std::int64_t extent = 1;
  for (std::size_t axis = 0; axis < array.shape.size(); ++axis) {
    const std::int64_t stride = array.strides[axis];
    if (stride < 0 || stride > kMaxElements / array.shape[axis]) {
      reject("{}: axis {} has stride {}; expected 0 to {}: the file is corrupt, so save it again", location,
             axis, stride, kMaxElements / array.shape[axis]);
    }
    extent += (array.shape[axis] - 1) * stride;
  }
  return extent;
}

struct Reader {
  StridedArray array;
  const Type* type;
  Bytes bytes;
  std::string location;

  template <class Real>
  void operator()(std::span<Real> values) const {
    if (!type)
      reject("{}: has the type {}, which is not supported: save it as float32", location, array.dtype);
    if (std::ssize(values) != get_checked_element_count(array.shape, location))
      throw std::logic_error("the destination has the wrong size: " + location);
    if (array.strides == get_row_major_strides(array.shape)) return read_in_order(values);

    std::vector<Real> stored(bytes.size() / type->bytes);
    read_in_order(std::span(stored));
    Dims index(array.shape.size());
    std::int64_t at = 0;
    for (Real& value : values) {
      value = stored[at];
      for (std::size_t axis = index.size(); axis-- > 0;) {
        at += array.strides[axis];
        if (++index[axis] < array.shape[axis]) break;
        at -= array.strides[axis] * index[axis];
        index[axis] = 0;
      }
    }
  }

  template <class Real>
  void read_in_order(std::span<Real> values) const {
    std::vector<char> chunk;
    for (std::size_t done = 0; done < values.size(); done += kChunkElements) {
      const std::size_t count = std::min(kChunkElements, values.size() - done);
      chunk.resize(count * type->bytes);
      bytes.read(done * type->bytes, chunk);
      if (array.big_endian) {
        for (auto at = chunk.begin(); at != chunk.end(); at += type->bytes)
          std::reverse(at, at + type->bytes);
      }
      std::get<Decode<Real>>(type->decoders)(chunk.data(), values.subspan(done, count));
    }
  }
};

}  // namespace

std::optional<int> element_bytes(std::string_view dtype) {
  const Type* type = find_type(dtype);
  return type ? std::optional(type->bytes) : std::nullopt;
}

std::int64_t get_checked_element_count(const Dims& shape, const std::string& location) {
  std::int64_t nonzero = 1;
  for (const std::int64_t size : shape) {
    if (size < 0 || size > kMaxElements / nonzero || shape.size() > kMaxAxes) {
      reject(
          "{}: has an invalid shape, with {} axes and a size of {}; expected at most {} axes and 0 to {} "
          "elements: the file is corrupt, so save it again",
          location, shape.size(), size, kMaxAxes, kMaxElements);
    }
    nonzero *= std::max<std::int64_t>(size, 1);
  }
  return std::ranges::count(shape, 0) ? 0 : nonzero;
}

Dims get_row_major_strides(const Dims& shape) {
  Dims strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

StoredTensor make_stored_tensor(const StridedArray& array, const Bytes& bytes, const std::string& location) {
  const Type* type = find_type(array.dtype);
  const std::int64_t extent = get_extent(array, location);
  const Reader reader{array, type, bytes.slice(0, type ? extent * type->bytes : 0), location};
  return {array.shape, array.dtype, reader, reader};
}

std::vector<double> read_values(const StoredTensor& tensor) {
  std::vector<double> values(get_checked_element_count(tensor.shape, "a tensor"));
  tensor.read(values);
  return values;
}

StoredTensor make_derived_tensor(const StoredTensor& source,
                                 const std::function<void(std::span<double>)>& change) {
  const auto read = [source, change](std::span<double> values) {
    source.read(values);
    change(values);
  };
  const auto read_floats = [read](std::span<float> floats) {
    std::vector<double> values(floats.size());
    read(values);
    std::ranges::copy(values, floats.begin());
  };
  return {source.shape, source.dtype, read, read_floats};
}

}  // namespace diecast
