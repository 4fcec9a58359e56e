// Packed weight formats. They match the structs of layout.h and gemm/layout.h in runtime/cuda.
#include <fmt/format.h>

#include <Eigen/Core>

#include "compiler/backends/cuda/cuda.h"

namespace diecast {

namespace {

// Splits each row into Segments segments, and pads each of them.
template <class T, int Segments = 1>
void pack_row_major(const Array& value, std::span<std::byte> out) {
  const auto width = static_cast<int>(value.width() / Segments);
  for (const auto [i, element] : llvm::enumerate(value.values)) {
    reinterpret_cast<T*>(out.data())[i / width * cuda::pad_to_vector(width) + i % width] =
        static_cast<T>(static_cast<float>(element));
  }
}

template <class T>
void pack_tiles(const Array& value, std::span<std::byte> out) {
  const auto inputs = static_cast<int>(value.width());
  for (const auto [i, element] : llvm::enumerate(value.values)) {
    const std::size_t index =
        cuda::get_matrix_index(static_cast<int>(i % inputs), static_cast<int>(i / inputs), inputs, sizeof(T));
    reinterpret_cast<T*>(out.data())[index] = static_cast<T>(static_cast<float>(element));
  }
}

template <class T>
Format format_in(plan::Role role, nn::TensorType type) {
  const std::string element = get_cuda_element_name(type.getElement());
  const int64_t inputs = role == plan::Role::filter ? type.width() / 9 : type.width();
  const int64_t outputs = type.elements() / type.width();
  const auto get_bytes = [](int64_t elements) { return llvm::alignTo(elements * sizeof(T), 64); };
  const int64_t row_major_size = outputs * cuda::pad_to_vector(static_cast<int>(inputs));
  const auto tiled_size =
      static_cast<int64_t>(llvm::alignTo(inputs, cuda::kTile) * llvm::alignTo(outputs, cuda::kTile));
  switch (role) {
    case plan::Role::table: return get_table_format(type);
    case plan::Role::matrix:
    case plan::Role::symmetric_matrix:
    case plan::Role::projection:
      return {fmt::format("Matrix<{}, {}, {}>", inputs, outputs, element), get_bytes(tiled_size),
              pack_tiles<T>};
    case plan::Role::filter:
      return {fmt::format("ConvolutionFilter<{}, {}, {}>", inputs, outputs, element),
              get_bytes(9 * row_major_size), pack_row_major<T, 9>, /*revision=*/2};
    case plan::Role::gemm_matrix:
      return {fmt::format("RowMajorMatrix<{}, {}, {}>", inputs, outputs, element), get_bytes(row_major_size),
              pack_row_major<T>};
    case plan::Role::gemm_bias:
      return {fmt::format("Bias<{}, {}>", inputs, element), get_bytes(inputs), pack_row_major<T>};
  }
  llvm_unreachable("unknown role");
}

}  // namespace

std::string get_cuda_element_name(mlir::Type element) {
  if (element.isF16()) return "Half";
  return element.isBF16() ? "BFloat" : "float";
}

Format get_cuda_format(plan::ParamOp param) {
  const nn::TensorType type = param.getType();
  if (type.getElement().isF16()) return format_in<Eigen::half>(param.getRole(), type);
  if (type.getElement().isBF16()) return format_in<Eigen::bfloat16>(param.getRole(), type);
  return format_in<float>(param.getRole(), type);
}

}  // namespace diecast
