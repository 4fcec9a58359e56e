#include "compiler/frontend/stack.h"

#include "compiler/dialect/nn/tensor_specs.h"
#include "compiler/frontend/builder.h"
#include "compiler/support/identifier.h"

namespace diecast {

using mlir::Value;

namespace {

nn::AxisAttr get_axis(mlir::MLIRContext* context, const Node& size, const Node& dynamic_dims) {
  if (size.json().is_number()) return nn::get_fixed_axis(context, size.integer());
  const std::string name = size.text();
  if (!dynamic_dims.has(name)) size.reject("\"counts\" has no entry {}; add it", format_truncated(name));
  if (to_identifier(name) != name)
    size.reject("a key of \"counts\" must be a C++ identifier; rename it to \"{}\"", to_identifier(name));
  const bool bounded = dynamic_dims[name].has("max");
  return nn::AxisAttr::get(context, (bounded ? dynamic_dims[name]["max"] : dynamic_dims[name]).integer(),
                           name, bounded);
}

// The input's TensorValue, without an SSA value yet, and its type in nn.
std::pair<TensorValue, nn::TensorType> read_input(mlir::MLIRContext* context, const Node& input,
                                                  const Node& dynamic_dims) {
  const nn::Axes shape = llvm::map_to_vector(
      input["shape"].items(), [&](const Node& size) { return get_axis(context, size, dynamic_dims); });
  const auto is_bounded = [](nn::AxisAttr axis) { return axis.getBounded(); };
  check_limits(input, nn::get_f32_tensor_type(shape));
  if (input["type"] == "index") {
    if (shape.size() > 5) input["shape"].reject_type("at most five axes for an index");
    const mlir::Type int64 = mlir::IntegerType::get(context, 64);
    nn::Axes held = shape;
    held.push_back(nn::get_fixed_axis(context, 1));
    return {{{}, {}, TensorValue::Kind::kIndex, nn::TensorType::get(context, shape, int64)},
            nn::TensorType::get(context, held, int64)};
  }
  if (input["type"] == "image") {
    if (shape.size() != 4 || llvm::any_of(llvm::drop_begin(shape), is_bounded)) {
      input["shape"].reject_type(
          "[batch, channels, height, width] for an image, with only the batch bounded");
    }
    const nn::TensorType held = nn::get_f32_tensor_type(
        {shape[0], nn::get_fixed_axis(context, shape[1].getSize() * shape[2].getSize()), shape[3]});
    check_limits(input, held);
    return {{{}, {}, TensorValue::Kind::kImage, nn::get_f32_tensor_type(shape)}, held};
  }
  if (is_bounded(shape.back()))
    input["shape"].reject("the last axis holds the features, so it cannot be bounded; give it a fixed size");
  return {{{}, llvm::to_vector(llvm::seq<int>(static_cast<int>(shape.size()) - 1))},
          nn::get_f32_tensor_type(shape)};
}

// The rows of the shortest table that the input is looked up in; 0 if there is none.
int64_t get_limit(Value input) {
  int64_t limit = 0;
  for (mlir::Operation* user : input.getUsers()) {
    auto lookup = mlir::dyn_cast<nn::LookupOp>(user);
    if (!lookup) continue;
    const int64_t rows = lookup.getTable().getType().size(0);
    limit = limit == 0 ? rows : std::min(limit, rows);
  }
  return limit;
}

}  // namespace

mlir::OwningOpRef<mlir::ModuleOp> lower_stack(mlir::MLIRContext& context, const Node& stack) {
  Scope scope{mlir::OpBuilder(&context)};
  mlir::OpBuilder& builder = scope.builder;
  const Layer top(stack, scope, "model");
  const mlir::Location location = top.location("model");
  mlir::OwningOpRef model = mlir::ModuleOp::create(location);
  builder.setInsertionPointToStart(model->getBody());
  auto entry = mlir::func::FuncOp::create(builder, location, to_model_identifier(stack["name"].text()),
                                          builder.getFunctionType({}, {}));
  mlir::Block* body = entry.addEntryBlock();
  builder.setInsertionPointToStart(body);

  for (const Node& input : stack["inputs"].items()) {
    auto [tensor, type] = read_input(&context, input, stack["counts"]);
    tensor.value = body->addArgument(type, location);
    top.define(input["name"], tensor);
  }
  lower_layers(stack["layers"], scope, scope.named.at(stack["inputs"].items()[0]["name"].text()));

  llvm::SmallVector<mlir::DictionaryAttr> inputs, outputs;
  for (const Node& input : stack["inputs"].items()) {
    const TensorValue& tensor = scope.named.at(input["name"].text());
    inputs.push_back(
        nn::make_spec_attributes({input["name"].text(), tensor.get_public_shape(), get_limit(tensor.value)}));
  }
  llvm::SmallVector<Value> results;
  std::set<std::string> listed;
  for (const Node& name : stack["outputs"].items()) {
    const auto tensor = scope.named.find(name.text());
    if (tensor == scope.named.end() || tensor->second.kind == TensorValue::Kind::kImage ||
        tensor->second.kind == TensorValue::Kind::kIndex) {
      name.reject("no layer defines {}; add it as a layer's \"as\"", format_truncated(name.json()));
    }
    if (!listed.insert(name.text()).second)
      name.reject("{} is listed twice; remove one", format_truncated(name.json()));
    results.push_back(tensor->second.value);
    outputs.push_back(nn::make_spec_attributes({name.text(), tensor->second.get_public_shape()}));
  }
  mlir::func::ReturnOp::create(builder, location, results);
  entry.setType(builder.getFunctionType(body->getArgumentTypes(), mlir::ValueRange(results).getTypes()));
  entry.setAllArgAttrs(inputs);
  entry.setAllResultAttrs(outputs);
  return model;
}

}  // namespace diecast
