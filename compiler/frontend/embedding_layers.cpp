// The layers that turn a model's inputs into tokens with positions.
#include "compiler/architectures/architectures.h"
#include "compiler/frontend/builder.h"
#include "compiler/frontend/position_tables.h"

namespace diecast {

using mlir::Value;

namespace {

// The axis of learned tokens and position tables, which must have a static length.
nn::AxisAttr get_sequence(const Layer& layer, const TensorValue& x) {
  if (x.axes.size() < 2 || x.type().getAxes()[x.axes[1]].getBounded()) {
    layer.keys.reject("the input has shape {}; expected an axis 1 of fixed length", x.format_shape());
  }
  return x.type().getAxes()[x.axes[1]];
}

TensorValue add_positions(const Layer& layer, const TensorValue& x, Value table) {
  const llvm::SmallVector<Value> terms = {x.value, align_to_axis(layer, x, x.axes[1], table)};
  return x.with(layer.with_purpose("the positions").make<nn::AddOp>("initial_residual", terms));
}

}  // namespace

TensorValue lower_lookup(const Layer& layer, const TensorValue& index) {
  const std::string label = layer.label("embedding");
  const Value table = layer.weight(label, layer["weights"].text(), nn::Init::embedding,
                                   {layer["rows"].integer(), layer["width"].integer()});
  return {layer.make<nn::LookupOp>(label, index.value, table),
          llvm::to_vector(llvm::seq(index.shape.rank()))};
}

TensorValue lower_patch_embedding(const Layer& layer, const TensorValue& image) {
  const auto [height, width] = layer["patch_size"].pair();
  const llvm::ArrayRef<nn::AxisAttr> shape = image.shape.getAxes();
  const int64_t channels = shape[1].getSize(), inputs = channels * height * width,
                outputs = layer["width"].integer();
  if (!patches_fit({shape[2].getSize(), shape[3].getSize()}, {height, width},
                   layer["drop_partial_patches"].flag())) {
    layer["patch_size"].reject("{} does not divide an image of {}x{}; expected a divisor of both",
                               layer["patch_size"].json().dump(), shape[2].getSize(), shape[3].getSize());
  }
  Value patches = layer.with_purpose("extracting the image's patches")
                      .make<nn::PatchesOp>(layer.part("patch_pixels"), image.value, channels, height, width);

  // Patches are extracted channel by channel, so weights in the other order are permuted.
  const auto per_pixel = [&](const std::string& label, const std::string& key, nn::Init init, int64_t rows) {
    if (layer["order"] == "channels") return layer.weight(label, key, init, {rows, channels, height, width});
    const Value stored =
        layer.reshape(layer.weight(label, key, init, {rows, inputs}), {rows, height, width, channels});
    return layer.make<nn::PermuteOp>(label, stored, llvm::ArrayRef<int64_t>{0, 3, 1, 2});
  };
  if (layer.keys.has("norm")) {
    const auto load = [&](const std::string& label, const std::string& key, nn::Init init) {
      return layer.reshape(per_pixel(label, key, init, 1), inputs);
    };
    const std::string label = layer.part("patch_norm");
    const NormWeights weights = layer.norm_weights(label, layer["norm_kind"], layer["norm"].text(), load);
    patches = layer.with_purpose("norm").norm(label, patches, weights);
  }
  const std::string label = layer.label("projection"), prefix = layer["weights"].text();
  const Value matrix = layer.reshape(
      per_pixel(label, weight_key(prefix, "weight"), nn::Init::matrix, outputs), {outputs, inputs});
  llvm::SmallVector<Value> biases;
  if (layer["bias"].flag())
    biases.push_back(layer.weight(label + "_bias", weight_key(prefix, "bias"), nn::Init::bias, {outputs}));
  return {layer.with_purpose("projecting each patch").make<nn::LinearOp>(label, patches, matrix, biases),
          {0, 1}};
}

TensorValue lower_tokens(const Layer& layer, const TensorValue& x) {
  const int64_t length = get_sequence(layer, x).getSize(), at = layer["at"].integer();
  if (at > length) layer["at"].reject("got {}; expected at most {}, the number of tokens", at, length);
  const Value table = layer.weight(layer.label("learned_tokens"), layer["weights"].text(),
                                   nn::Init::embedding, {layer["count"].integer(), x.width()});
  llvm::SmallVector<Value> parts;
  if (at > 0) parts.push_back(layer.slice(x.value, x.axes[1], 0, at));
  parts.push_back(align_to_axis(layer, x, x.axes[1], table));
  if (at < length) parts.push_back(layer.slice(x.value, x.axes[1], at, length - at));
  return x.with(layer.make<nn::ConcatOp>("sequence", parts, x.axes[1], "tokens"));
}

TensorValue lower_positions(const Layer& layer, const TensorValue& x) {
  const int64_t length = get_sequence(layer, x).getSize(), width = x.width();
  const std::string label = layer.label("positions");
  const auto stored = [&](int64_t rows) {
    return layer.weight(label, layer["weights"].text(), nn::Init::embedding, {rows, width});
  };
  Value table;
  if (!layer.keys.has("trained_grid")) {
    table = stored(length);
  } else {
    if (!layer.keys.has("grid") || !layer.keys.has("resize"))
      layer["trained_grid"].reject("this key requires \"grid\" and \"resize\"; add them");
    const auto grid = layer["grid"].pair(), trained = layer["trained_grid"].pair();
    const int64_t cells = grid[0] * grid[1], trained_cells = trained[0] * trained[1];
    const int64_t leading = count_tokens_before_grid(layer["grid"], get_sequence(layer, x));
    table = stored(leading + trained_cells);
    if (layer["resize"] == "cut") {
      if (cells > trained_cells)
        layer["resize"].reject("\"cut\" cannot extend a table of {} cells to {}; use \"bicubic\"",
                               trained_cells, cells);
      table = layer.slice(table, 0, 0, length);
    } else {
      const Value resized = resize_grid(layer, layer.slice(table, 0, leading, trained_cells), trained, grid,
                                        *nn::symbolizeFilter(layer["resize"].text()), layer["offset"].real());
      llvm::SmallVector<Value> parts = {resized};
      if (leading > 0) parts.insert(parts.begin(), layer.slice(table, 0, 0, leading));
      table = layer.make<nn::ConcatOp>(label, parts, 0, "");
    }
  }
  return add_positions(layer, x, table);
}

TensorValue lower_sine_positions(const Layer& layer, const TensorValue& x) {
  const nn::AxisAttr tokens = get_sequence(layer, x);
  return add_positions(layer, x,
                       layer.for_all_blocks([&] { return make_sine_table(layer, tokens, x.width()); }));
}

}  // namespace diecast
