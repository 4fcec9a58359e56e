// The runtime's operand types, by plan element type and by name.
#pragma once

#include <mlir/IR/Builders.h>

#include "runtime/cpu/layout.h"

namespace diecast {

struct OperandType {
  Operand operand;
  const char* name;
  mlir::Type element;
};

inline std::array<OperandType, 4> list_operand_types(mlir::MLIRContext* context) {
  mlir::Builder builder(context);
  return {{{Operand::kF32, "Operand::kF32", builder.getF32Type()},
           {Operand::kBf16, "Operand::kBf16", builder.getBF16Type()},
           {Operand::kInt16, "Operand::kInt16", builder.getI16Type()},
           {Operand::kInt8, "Operand::kInt8", builder.getI8Type()}}};
}

inline OperandType get_operand_type(mlir::MLIRContext* context, Operand operand) {
  const auto all = list_operand_types(context);
  return *std::ranges::find(all, operand, &OperandType::operand);
}

inline OperandType get_operand_type(mlir::Type element) {
  const auto all = list_operand_types(element.getContext());
  return *std::ranges::find(all, element, &OperandType::element);
}

}  // namespace diecast
