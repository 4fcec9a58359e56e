// Packed weight formats. They match the structs of runtime/cpu/layout.h.
#include <fmt/format.h>

#include <cmath>

#include "compiler/backends/cpu/cpu.h"
#include "compiler/backends/cpu/matrix.h"
#include "compiler/backends/cpu/operands.h"

namespace diecast {

namespace {

Format get_matrix_format(int inputs, int outputs, const OperandType& type) {
  const auto pack = [=](const Array& value, std::span<std::byte> out) {
    pack_matrix(value.values, inputs, type.operand, out.data());
  };
  return {fmt::format("Matrix<{}, {}, {}>", inputs, outputs, type.name),
          get_matrix_bytes(inputs, outputs, type.operand), pack, kMatrixRevision};
}

Format get_symmetric_format(int inputs, int outputs, const OperandType& type) {
  const auto side = static_cast<int>(std::lround(std::sqrt(inputs)));
  const auto pack = [=](const Array& value, std::span<std::byte> out) {
    pack_symmetric_matrix(value.values, side, type.operand, out.data());
  };
  return {fmt::format("SymmetricMatrix<{}, {}, {}>", side, outputs, type.name),
          get_symmetric_matrix_bytes(side, outputs, type.operand), pack, kMatrixRevision};
}

Format get_filter_format(int inputs, int outputs, const OperandType& type) {
  const auto pack = [=](const Array& value, std::span<std::byte> out) {
    pack_filter(value.values, inputs, type.operand, out.data());
  };
  return {fmt::format("ConvolutionFilter<{}, {}, {}>", inputs, outputs, type.name),
          16 * get_matrix_bytes(inputs, outputs, type.operand), pack, kMatrixRevision};
}

Format get_projection_format(int head_width, int features) {
  const std::size_t padded = round_up(features, kNr);
  const auto pack = [=](const Array& value, std::span<std::byte> out) {
    auto* const transposed = reinterpret_cast<float*>(out.data());
    for (const auto [i, element] : llvm::enumerate(value.values)) {
      transposed[i % head_width * padded + i / head_width] = static_cast<float>(element);
    }
  };
  return {fmt::format("Projection<{}, {}>", head_width, features), sizeof(float) * head_width * padded, pack};
}

Format get_int16_projection_format(int head_width, int features) {
  const auto pack = [=](const Array& value, std::span<std::byte> out) {
    pack_int16_projection(value.values, head_width, out.data());
  };
  return {fmt::format("Int16Projection<{}, {}>", head_width, features),
          get_int16_projection_bytes(head_width, features), pack};
}

}  // namespace

Format get_cpu_format(plan::ParamOp param) {
  const nn::TensorType type = param.getType();
  if (param.getRole() == plan::Role::table) return get_table_format(type);
  const auto rows = static_cast<int>(type.size(0));
  const auto columns = static_cast<int>(type.width());
  if (param.getRole() == plan::Role::matrix)
    return get_matrix_format(columns, rows, get_operand_type(type.getElement()));
  if (param.getRole() == plan::Role::symmetric_matrix)
    return get_symmetric_format(columns, rows, get_operand_type(type.getElement()));
  if (param.getRole() == plan::Role::filter)
    return get_filter_format(columns / 9, rows, get_operand_type(type.getElement()));
  return type.getElement().isF32() ? get_projection_format(columns, rows)
                                   : get_int16_projection_format(columns, rows);
}

}  // namespace diecast
