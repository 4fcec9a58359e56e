#include "compiler/weights/formats.h"

#include <fmt/format.h>

namespace diecast {

Format get_table_format(nn::TensorType type) {
  std::vector<int64_t> sizes = {type.width()};
  for (const nn::AxisAttr axis : type.tokens()) sizes.push_back(axis.getSize());
  const auto pack = [](const Array& value, std::span<std::byte> out) {
    std::ranges::copy(value.values, reinterpret_cast<float*>(out.data()));
  };
  return {fmt::format("Table<{}>", fmt::join(sizes, ", ")), llvm::alignTo(plan::get_bytes(type), 64), pack};
}

}  // namespace diecast
