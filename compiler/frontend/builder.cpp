#include "compiler/frontend/builder.h"

#include <llvm/ADT/StringExtras.h>

#include "compiler/support/identifier.h"

namespace diecast {

using mlir::Value;

namespace {

// "row" and "attention" give "row attention". The words of the name that only repeat the noun are dropped.
// It ends up in comments, so the name is first made an identifier.
std::string make_layer_phrase(const std::string& name, llvm::StringRef noun) {
  const std::string safe_name = name.empty() ? "" : to_identifier(name);
  std::string phrase;
  for (const llvm::StringRef word : llvm::split(safe_name, '_')) {
    const bool abbreviates_noun = noun == "feed-forward" && (word == "ff" || word == "mlp");
    const bool repeats_noun = abbreviates_noun || llvm::is_contained(llvm::split(noun, ' '), word);
    if (!word.empty() && !repeats_noun) phrase += word.str() + " ";
  }
  return phrase + noun.str();
}

}  // namespace

const char* format_kind(TensorValue::Kind kind) {
  switch (kind) {
    case TensorValue::Kind::kFeatures: return "features";
    case TensorValue::Kind::kImage: return "an image";
    case TensorValue::Kind::kIndex: return "an index";
    case TensorValue::Kind::kOutputOnly: return "only an output";
  }
  llvm_unreachable("no such kind");
}

nn::TensorType TensorValue::get_public_shape() const {
  if (shape) return shape;
  nn::Axes visible = llvm::map_to_vector(axes, [&](int axis) { return type().getAxes()[axis]; });
  visible.push_back(type().getAxes().back());
  return nn::get_f32_tensor_type(visible);
}

int TensorValue::axis(const Node& index) const {
  if (index.integer() >= std::ssize(axes)) {
    index.reject("the tensor has {} token axes; expected the index of one of them, from 0", axes.size());
  }
  return axes[index.integer()];
}

Layer::Layer(const Node& keys, Scope& scope, std::string_view noun)
    : keys(keys),
      scope(scope),
      purpose_{make_layer_phrase(keys.has("name") ? keys["name"].text() : scope.label, noun), ""} {}

Layer Layer::with_purpose(const std::string& part) const {
  Layer same = *this;
  same.purpose_.part = part;
  return same;
}

std::string Layer::label(const std::string& otherwise) const {
  return keys.has("name") ? keys["name"].text() : part(otherwise);
}

std::string Layer::part(const std::string& role) const {
  const std::string outer = keys.has("name") ? keys["name"].text() : scope.label;
  return outer.empty() ? role : outer + "_" + role;
}

mlir::Location Layer::location(const std::string& label) const {
  const auto location =
      mlir::FileLineColLoc::get(context(), keys.file(), keys.location().line, keys.location().column);
  return nn::with_label(nn::with_purpose(location, purpose_), label);
}

TensorValue Layer::named(const Node& name, TensorValue::Kind kind) const {
  const auto found = scope.named.find(name.text());
  if (found == scope.named.end()) {
    name.reject("no earlier tensor is named {}; expected an input, or a layer's \"as\"",
                format_truncated(name.json()));
  }
  if (found->second.kind != kind) {
    name.reject("{} is {}; name {}", format_truncated(name.json()), format_kind(found->second.kind),
                format_kind(kind));
  }
  return found->second;
}

void Layer::define(const Node& name, const TensorValue& tensor) const {
  if (!scope.named.try_emplace(name.text(), tensor).second)
    name.reject("the name {} is already defined; choose another", format_truncated(name.json()));
}

Value Layer::weight(const std::string& label, const std::string& key, nn::Init init,
                    llvm::ArrayRef<int64_t> sizes) const {
  if (!scope.in_repeat && key.contains("{}")) {
    keys.reject("{} has {{}} outside a repeat; replace it with the block index", format_truncated(key));
  }
  return make<nn::WeightOp>(label, nn::get_f32_tensor_type(context(), sizes),
                            scope.block ? format_block_key(key, *scope.block) : key, init);
}

Value Layer::filled(const std::string& label, llvm::ArrayRef<int64_t> sizes, double value) const {
  return make<nn::ProgressionOp>(label, nn::get_f32_tensor_type(context(), sizes), value, /*step=*/0.0,
                                 /*geometric=*/false);
}

Value Layer::zeros(const std::string& label, llvm::ArrayRef<int64_t> sizes) const {
  return make<nn::ZerosOp>(label, nn::get_f32_tensor_type(context(), sizes));
}

Value Layer::for_all_blocks(llvm::function_ref<Value()> build) const {
  const mlir::OpBuilder::InsertionGuard guard(scope.builder);
  if (auto repeat = mlir::dyn_cast<nn::RepeatOp>(scope.builder.getInsertionBlock()->getParentOp()))
    scope.builder.setInsertionPoint(repeat);
  return build();
}

Value Layer::reshape(Value value, llvm::ArrayRef<nn::AxisAttr> axes) const {
  const auto type = nn::TensorType::get(context(), axes, nn::get_type(value).getElement());
  return make<nn::ReshapeOp>(value.getDefiningOp() ? nn::get_label(value.getDefiningOp()) : "input", type,
                             value);
}

Value Layer::reshape(Value value, llvm::ArrayRef<int64_t> sizes) const {
  return reshape(value, nn::get_f32_tensor_type(context(), sizes).getAxes());
}

TensorValue Layer::compact(const TensorValue& x) const {
  const int tokens = static_cast<int>(x.axes.size());
  if (tokens + 1 == x.type().rank()) return x;
  return {reshape(x.value, x.get_public_shape().getAxes()), llvm::to_vector(llvm::seq(tokens))};
}

Value Layer::slice(Value value, int axis, int64_t first, int64_t count) const {
  const nn::AxisAttr outer = nn::get_type(value).getAxes()[axis];
  if (!outer.getBounded() && outer.getSize() == count) return value;
  return make<nn::SliceOp>(value.getDefiningOp() ? nn::get_label(value.getDefiningOp()) : "input", value,
                           axis, first, count);
}

Value Layer::shuffle(Value weights, llvm::ArrayRef<int64_t> sizes, llvm::ArrayRef<int64_t> order) const {
  const Value permuted =
      make<nn::PermuteOp>(nn::get_label(weights.getDefiningOp()), reshape(weights, sizes), order);
  return reshape(permuted, nn::get_type(weights).getAxes());
}

NormWeights Layer::norm_weights(const std::string& label, const Node& kind, const std::string& prefix,
                                LoadVector load) const {
  const Value norm_scale = load(label + "_scale", weight_key(prefix, "weight"), nn::Init::scale);
  if (kind == "rms") return {nn::Norm::rms, norm_scale, nullptr};
  const Value norm_bias = kind == "layer" ? load(label + "_bias", weight_key(prefix, "bias"), nn::Init::bias)
                                          : zeros(label + "_bias", nn::get_type(norm_scale).width());
  return {nn::Norm::layer, norm_scale, norm_bias};
}

Value Layer::norm(const std::string& label, Value input, const NormWeights& weights) const {
  return make<nn::NormalizeOp>(label, input, weights.norm_scale, weights.norm_bias, weights.kind,
                               keys["epsilon"].real());
}

Dense Layer::dense(const std::string& label, int64_t inputs, int64_t width, const std::string& prefix,
                   bool bias, Partition partition) const {
  const auto take_partition = [&](Value all) -> Value {
    const Value rows = slice(all, 0, partition.index * width, width);
    if (!keys.has("factor")) return rows;
    return make<nn::ScaleOp>(nn::get_label(all.getDefiningOp()), rows,
                             scope.builder.getF64FloatAttr(keys["factor"].real()));
  };
  const int64_t rows = width * partition.count;
  const Value matrix =
      take_partition(weight(label, weight_key(prefix, "weight"), nn::Init::matrix, {rows, inputs}));
  if (!bias) return {matrix, nullptr};
  return {matrix,
          take_partition(weight(label + "_bias", weight_key(prefix, "bias"), nn::Init::bias, {rows}))};
}

Value Layer::linear(const std::string& label, Value input, const Dense& weights) const {
  const mlir::ValueRange biases = weights.bias ? mlir::ValueRange(weights.bias) : mlir::ValueRange();
  return make<nn::LinearOp>(label, input, weights.matrix, biases);
}

Value Layer::linear(const std::string& label, Value input, int64_t width, const std::string& prefix,
                    bool bias, Partition partition) const {
  return linear(label, input, dense(label, nn::get_type(input).width(), width, prefix, bias, partition));
}

Value Layer::check_size_limits(Value value) const {
  check_limits(keys, nn::get_type(value));
  return value;
}

void check_limits(const Node& error_node, nn::TensorType type) {
  constexpr int64_t kLongestAxis = int64_t{1} << 24, kMaxElements = int64_t{1} << 38;
  const auto sizes = llvm::map_to_vector(type.getAxes(), [](nn::AxisAttr axis) { return axis.getSize(); });
  if (*llvm::max_element(sizes) > kLongestAxis || type.elements() > kMaxElements) {
    error_node.reject(
        "a tensor of [{}] exceeds the limit of 2^24 along an axis or 2^38 elements; lower a size or a bound",
        fmt::join(sizes, ", "));
  }
}

}  // namespace diecast
