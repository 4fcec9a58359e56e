#include "compiler/dialect/nn/tensor_specs.h"

namespace diecast::nn {

using namespace mlir;

namespace {

constexpr StringLiteral kSpec = NnDialect::SpecAttrHelper::getNameStr();

TensorSpec get_spec(Attribute attribute) {
  const auto spec = cast<TensorSpecAttr>(attribute);
  return {spec.getName().str(), cast<TensorType>(spec.getShape()), spec.getLimit()};
}

SmallVector<Attribute> get_specs(ArrayAttr dictionaries) {
  if (!dictionaries) return {};
  return llvm::map_to_vector(dictionaries.getAsRange<DictionaryAttr>(),
                             [](DictionaryAttr attributes) { return attributes.get(kSpec); });
}

LogicalResult verify_spec(Operation* op, NamedAttribute attribute) {
  const auto spec = dyn_cast<TensorSpecAttr>(attribute.getValue());
  if (attribute.getName() == kSpec && spec && isa<TensorType>(spec.getShape())) return success();
  return op->emitOpError() << "has " << attribute.getName() << " where the nn.spec of a tensor is expected";
}

}  // namespace

LogicalResult NnDialect::verifyRegionArgAttribute(Operation* op, unsigned, unsigned,
                                                  NamedAttribute attribute) {
  return verify_spec(op, attribute);
}

LogicalResult NnDialect::verifyRegionResultAttribute(Operation* op, unsigned, unsigned,
                                                     NamedAttribute attribute) {
  return verify_spec(op, attribute);
}

Interface::Interface(ArrayRef<Attribute> input_specs, ArrayRef<Attribute> output_specs) {
  llvm::transform(input_specs, std::back_inserter(inputs), get_spec);
  llvm::transform(output_specs, std::back_inserter(outputs), get_spec);
  for (const TensorSpec& input : inputs) {
    for (const AxisAttr axis : input.shape.getAxes()) {
      if (axis.getBounded() && !llvm::is_contained(dynamic_dims, axis)) dynamic_dims.push_back(axis);
    }
  }
}

func::FuncOp get_entry(ModuleOp model) { return *model.getOps<func::FuncOp>().begin(); }

DictionaryAttr make_spec_attributes(const TensorSpec& spec) {
  Builder builder(spec.shape.getContext());
  const auto attribute =
      builder.getAttr<TensorSpecAttr>(builder.getStringAttr(spec.name), spec.shape, spec.limit);
  return builder.getDictionaryAttr(builder.getNamedAttr(kSpec, attribute));
}

SmallVector<Attribute> input_specs(func::FuncOp entry) { return get_specs(entry.getAllArgAttrs()); }
SmallVector<Attribute> output_specs(func::FuncOp entry) { return get_specs(entry.getAllResultAttrs()); }

}  // namespace diecast::nn
