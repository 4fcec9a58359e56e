// The layers that treat two token axes as a 2D feature map.
#include "compiler/frontend/builder.h"

namespace diecast {

using mlir::Value;

namespace {

std::array<int, 2> parse_axes(const Layer& layer, const TensorValue& x) {
  const std::vector<Node> axes = layer["axes"].items();
  if (axes[0].integer() == axes[1].integer())
    layer["axes"].reject("\"axes\" must be distinct; got [{0}, {0}]", axes[0].integer());
  return {x.axis(axes[0]), x.axis(axes[1])};
}

}  // namespace

TensorValue as_feature_map(const Layer& layer, const TensorValue& x) {
  if (x.axes.size() != 3)
    layer.keys.reject("the input has {} axes; expected [batch, sequences, rows, features]",
                      x.axes.size() + 1);
  return layer.compact(x);
}

TensorValue lower_convolution(const Layer& layer, const TensorValue& x) {
  const TensorValue feature_map = as_feature_map(layer, x);
  const std::string label = layer.label("convolved"), prefix = layer["weights"].text();
  const int64_t width = layer["width"].integer(), size = layer["size"].integer();
  const Value stored =
      layer.weight(label, weight_key(prefix, "weight"), nn::Init::matrix, {width, x.width(), size, size});
  const Value by_taps = layer.make<nn::PermuteOp>(label, stored, llvm::ArrayRef<int64_t>{0, 2, 3, 1});
  const Value filter = layer.reshape(by_taps, {width, size * size * x.width()});
  const Value bias = layer["bias"].flag()
                         ? layer.weight(label + "_bias", weight_key(prefix, "bias"), nn::Init::bias, width)
                         : nullptr;
  if (size == 1) return feature_map.with(layer.linear(label, feature_map.value, {filter, bias}));
  const Value sums =
      layer.make<nn::ConvolutionOp>(label, feature_map.value, filter, layer["dilation"].integer());
  return feature_map.with(
      bias ? layer.with_purpose("the bias").make<nn::AddOp>(label, mlir::ValueRange{sums, bias}) : sums);
}

TensorValue lower_instance_norm(const Layer& layer, const TensorValue& x) {
  if (x.axes.size() < 2)
    layer.keys.reject(
        "the input has shape {}; expected a token axis after the batch, so put this layer before the pooling",
        x.format_shape());
  const std::string label = layer.label("norm"), prefix = layer["weights"].text();
  // One axis at a time, so that the tokens can be partitioned among tasks.
  const Layer measuring = layer.with_purpose("means and variances");
  Value moments = measuring.make<nn::MomentsOp>(label + "_moments", x.value, x.axes.back(), /*merges=*/false);
  for (const int axis : llvm::reverse(llvm::ArrayRef(x.axes).drop_front().drop_back())) {
    if (!x.type().getAxes()[axis].is_unit())
      moments = measuring.make<nn::MomentsOp>(label + "_moments", moments, axis, /*merges=*/true);
  }
  const Value norm_scale =
      layer.weight(label + "_scale", weight_key(prefix, "weight"), nn::Init::scale, x.width());
  const Value norm_bias =
      layer.weight(label + "_bias", weight_key(prefix, "bias"), nn::Init::bias, x.width());
  return x.with(
      layer.make<nn::StandardizeOp>(label, x.value, moments, norm_scale, norm_bias, layer["epsilon"].real()));
}

TensorValue lower_transpose(const Layer& layer, const TensorValue& x) {
  const auto [first, second] = parse_axes(layer, x);
  return x.with(layer.make<nn::TransposeOp>(layer.label("transposed"), x.value, first, second));
}

TensorValue lower_symmetrize(const Layer& layer, const TensorValue& x) {
  const auto [first, second] = parse_axes(layer, x);
  if (!nn::have_same_extents(x.type().getAxes()[first], x.type().getAxes()[second]))
    layer["axes"].reject("axes {} of {} have different lengths; expected equal lengths",
                         layer["axes"].json().dump(), x.format_shape());
  const std::string label = layer.label("symmetric");
  const Value transposed = layer.make<nn::TransposeOp>(label, x.value, first, second);
  const Value sum = layer.make<nn::AddOp>(label + "_sum", mlir::ValueRange{x.value, transposed});
  return x.with(layer.make<nn::MultiplyOp>(label, sum, layer.filled(label + "_half", x.width(), 0.5)));
}

}  // namespace diecast
