#include "compiler/emit/expressions.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/TypeSwitch.h>

#include "compiler/emit/text.h"
#include "compiler/support/identifier.h"

namespace diecast {

using namespace mlir;

std::string Expressions::print(Value value) const {
  if (values_.contains(value)) return values_.lookup(value);
  return llvm::TypeSwitch<Operation*, std::string>(value.getDefiningOp())
      .Case([](plan::IndexOp index) { return std::to_string(index.getValue()); })
      .Case([&](plan::FullRangeOp full_model) {
        return fmt::format("Range{{0, {}}}", print(full_model.getAxis()));
      })
      .Case([&](plan::OffsetOp offset) {
        return fmt::format("{} + {}", print(offset.getInput()), offset.getBy());
      })
      .Case([&](plan::LocalOp local) { return print(local.getInput()) + ".local()"; })
      .Case([&](plan::ViewOp view) { return print_view(view); })
      .Case([&](plan::ParamOp param) { return print_param(param); });
}

std::string Expressions::print(Attribute attribute) const {
  const auto enumerator = [](const char* type, auto kind) {
    return fmt::format("{}::{}", type, to_constant_name(nn::stringifyEnum(kind.getValue())));
  };
  return llvm::TypeSwitch<Attribute, std::string>(attribute)
      .Case([](IntegerAttr number) { return std::to_string(number.getInt()); })
      .Case([](FloatAttr number) { return to_float_literal(number.getValueAsDouble()); })
      .Case([&](nn::AxisAttr axis) { return sizes_.lookup_or(axis, std::to_string(axis.getSize())); })
      .Case([&](nn::ActivationAttr kind) { return enumerator("Activation", kind); })
      .Case([&](nn::FeaturesAttr kind) { return enumerator("Features", kind); })
      .Case([&](nn::GivenAttr kind) { return enumerator("Given", kind); })
      .Case([&](nn::ReductionAttr kind) { return enumerator("Reduction", kind); })
      .Case([&](nn::MaskAttr kind) { return enumerator("Mask", kind); })
      .Case([&](nn::TieAttr kind) { return enumerator("Tie", kind); });
}

std::vector<std::string> Expressions::print_sizes(ArrayRef<nn::AxisAttr> axes) const {
  std::vector<std::string> texts;
  for (const nn::AxisAttr axis : axes) texts.push_back(print(axis));
  return texts;
}

std::string Expressions::print_size(ArrayRef<nn::AxisAttr> axes) const {
  return axes.empty() ? "1" : llvm::join(print_sizes(axes), " * ");
}

std::string Expressions::print_param(plan::ParamOp param) const {
  const std::string owner = param.getRepetition() ? weights_.lookup(param.getRepetition()) : "w";
  return owner + member_ + get_member(param).str();
}

std::string Expressions::print_view(plan::ViewOp view) const {
  std::vector<std::string> subscripts;
  for (const Value subscript : view.getSubscripts()) subscripts.push_back(print(subscript));
  if (const auto across = view.getAcross())
    subscripts[*across] = fmt::format("Across{{{}}}", subscripts[*across]);
  std::string rows = fmt::format("{}{}({})", print(view.getMemory()), view.getFlat() ? ".flat" : "",
                                 fmt::join(subscripts, ", "));
  if (view.getWidth() == view.getMemory().getType().width()) return rows;
  return fmt::format("{}.columns<{}, {}>()", rows, view.getColumn(), view.getWidth());
}

}  // namespace diecast
