#include "compiler/dialect/nn/types.h"

#include <fmt/format.h>
#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

#include "NnDialect.cpp.inc"
#include "NnEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "NnAttrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "NnTypes.cpp.inc"

namespace diecast::nn {

using namespace mlir;

void NnDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "NnAttrs.cpp.inc"
      >();
  addTypes<TensorType>();
  add_ops();
}

namespace {

ParseResult parse_axis(AsmParser& parser, AxisAttr& axis) {
  StringRef name;
  const bool bounded =
      succeeded(parser.parseOptionalKeyword(&name)) && succeeded(parser.parseOptionalKeyword("max"));
  int64_t size = 0;
  if (parser.parseInteger(size)) return failure();
  axis = AxisAttr::get(parser.getContext(), size, name, bounded);
  return success();
}

void print_axes(AsmPrinter& printer, ArrayRef<AxisAttr> axes) {
  llvm::interleaveComma(axes, printer, [&](AxisAttr axis) {
    if (!axis.getName().empty()) printer << axis.getName() << (axis.getBounded() ? " max " : " ");
    printer << axis.getSize();
  });
}

}  // namespace

Attribute AxisAttr::parse(AsmParser& parser, Type) {
  AxisAttr axis;
  if (parser.parseLess() || parse_axis(parser, axis) || parser.parseGreater()) return {};
  return axis;
}

void AxisAttr::print(AsmPrinter& printer) const {
  printer << "<";
  print_axes(printer, *this);
  printer << ">";
}

Attribute AxesAttr::parse(AsmParser& parser, Type) {
  Axes axes;
  const auto parse_next = [&] { return parse_axis(parser, axes.emplace_back()); };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parse_next)) return {};
  return get(parser.getContext(), axes);
}

void AxesAttr::print(AsmPrinter& printer) const {
  printer << "[";
  print_axes(printer, getValue());
  printer << "]";
}

Type TensorType::parse(AsmParser& parser) {
  Axes axes;
  Type element = parser.getBuilder().getF32Type();
  if (parser.parseLess() ||
      parser.parseCommaSeparatedList([&] { return parse_axis(parser, axes.emplace_back()); }) ||
      (succeeded(parser.parseOptionalColon()) && parser.parseType(element)) || parser.parseGreater()) {
    return {};
  }
  return get(parser.getContext(), axes, element);
}

void TensorType::print(AsmPrinter& printer) const {
  printer << "<";
  print_axes(printer, getAxes());
  if (!getElement().isF32()) printer << " : " << getElement();
  printer << ">";
}

int64_t TensorType::elements() const {
  int64_t product = 1;
  for (const AxisAttr axis : getAxes()) {
    if (llvm::MulOverflow(product, axis.getSize(), product)) return INT64_MAX;
  }
  return product;
}

TensorType TensorType::with_axis(int index, AxisAttr axis) const {
  Axes axes(getAxes());
  axes[index] = axis;
  return get(getContext(), axes, getElement());
}

TensorType TensorType::with_size(int index, int64_t size) const {
  return with_axis(index, get_fixed_axis(getContext(), size));
}

AxisAttr get_fixed_axis(MLIRContext* context, int64_t size, StringRef name) {
  return AxisAttr::get(context, size, name, false);
}

TensorType get_f32_tensor_type(ArrayRef<AxisAttr> axes) {
  MLIRContext* context = axes.front().getContext();
  return TensorType::get(context, axes, Float32Type::get(context));
}

TensorType get_f32_tensor_type(MLIRContext* context, ArrayRef<int64_t> sizes) {
  return get_f32_tensor_type(
      llvm::map_to_vector(sizes, [&](int64_t size) { return get_fixed_axis(context, size); }));
}

bool have_same_extents(ArrayRef<AxisAttr> a, ArrayRef<AxisAttr> b) {
  return std::ranges::equal(a, b, [](AxisAttr x, AxisAttr y) {
    return x.getBounded() || y.getBounded() ? x == y : x.getSize() == y.getSize();
  });
}

bool have_same_shapes(TypeRange a, TypeRange b) {
  return llvm::equal(a, b, [](Type x, Type y) {
    return have_same_extents(cast<TensorType>(x).getAxes(), cast<TensorType>(y).getAxes());
  });
}

std::string format_shape(ArrayRef<AxisAttr> axes) {
  const auto words = llvm::map_to_vector(axes, [](AxisAttr axis) {
    if (axis.getName().empty()) return std::to_string(axis.getSize());
    return fmt::format("{} {}{}", axis.getName().str(), axis.getBounded() ? "<= " : "", axis.getSize());
  });
  return fmt::format("[{}]", fmt::join(words, ", "));
}

}  // namespace diecast::nn
