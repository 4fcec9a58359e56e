#include "compiler/frontend/position_tables.h"

#include <cmath>
#include <numbers>

namespace diecast {

using mlir::Value;

namespace {

// Sines and cosines of tokens' coordinates. The width is divided equally among the grid's axes.
class Waves {
 public:
  // `options` has the keys that the schema's rotary and sine_positions share.
  Waves(const Layer& layer, const Node& options, std::string label, int64_t width)
      : layer_(layer), options_(options), label_(std::move(label)), width_(width) {
    const int64_t per_frequency = options.has("grid") ? 4 : 2;
    if (width % per_frequency != 0)
      options.reject("the width is {}; these positions require a multiple of {}", width, per_frequency);
    count_ = width / per_frequency;
  }

  int64_t count() const { return count_; }

  // Frequency n is base^(-n / steps), unless it is a weight. The result is [cells, width]. Without a grid,
  // the cells are a sequence of `length`.
  Value table(int64_t length, int64_t steps, bool interleaved) const {
    const double ratio = std::pow(options_["base"].real(), -1 / static_cast<double>(steps));
    const Value frequencies =
        options_.has("frequencies")
            ? layer_.weight(label_, options_["frequencies"].text(), nn::Init::frequencies, {count_})
            : progression({count_}, 1, ratio, /*geometric=*/true);
    if (!options_.has("grid")) return of(make_coordinates(0, length), frequencies, interleaved);
    const auto [height, width] = options_["grid"].pair();
    const Value rows = of(make_coordinates(0, height), frequencies, interleaved);
    const Value columns = of(make_coordinates(1, width), frequencies, interleaved);
    llvm::SmallVector<Value> parts = {layer_.reshape(rows, {height, 1, width_ / 2}),
                                      layer_.reshape(columns, {1, width, width_ / 2})};
    if (options_["order"] == "columns_first") std::swap(parts[0], parts[1]);
    return layer_.reshape(layer_.make<nn::ConcatOp>(label_, parts, 2, ""), {height * width, width_});
  }

  // For [n, 1] coordinates: the sines and then the cosines, or each sine beside its cosine.
  Value of(Value coordinates, Value frequencies, bool interleaved) const {
    const int64_t count = nn::get_type(frequencies).width();
    const Value halves = layer_.make<nn::SinusoidOp>(label_, coordinates, frequencies, 0, 2 * count);
    return interleaved ? layer_.shuffle(halves, {nn::get_type(halves).size(0), 2, count}, {0, 2, 1}) : halves;
  }

 private:
  Value progression(llvm::ArrayRef<int64_t> sizes, double first, double step, bool geometric) const {
    return layer_.make<nn::ProgressionOp>(label_, nn::get_f32_tensor_type(layer_.context(), sizes), first,
                                          step, geometric);
  }

  Value make_coordinates(int axis, int64_t length) const {
    const auto size = static_cast<double>(length);
    double first = options_.has("offset") ? options_["offset"].real() : 0;
    double step = 1;
    if (options_.has("reference_grid"))
      step = static_cast<double>(options_["reference_grid"].pair()[axis]) / size;
    if (options_["coordinates"] == "centered") {
      // The cells' centers, in turns from -1 at one edge to 1 at the other.
      first += (1 - size) / 2;
      step = 4 * std::numbers::pi / size;
    }
    return progression({length, 1}, first * step, step, /*geometric=*/false);
  }

  const Layer& layer_;
  Node options_;
  std::string label_;
  int64_t width_, count_;
};

int64_t leading_tokens(const Node& options, nn::AxisAttr tokens) {
  return options.has("grid") ? count_tokens_before_grid(options["grid"], tokens) : 0;
}

Value stack_rows(const Layer& layer, Value upper, Value lower) {
  return layer.make<nn::ConcatOp>(nn::get_label(lower.getDefiningOp()), mlir::ValueRange{upper, lower}, 0,
                                  "");
}

}  // namespace

int64_t count_tokens_before_grid(const Node& grid, nn::AxisAttr tokens) {
  if (tokens.getBounded()) grid.reject("a grid requires an axis of fixed length; got a bounded one");
  const auto [height, width] = grid.pair();
  if (height * width > tokens.getSize())
    grid.reject("a grid of {}x{} needs {} tokens; the axis has {}", height, width, height * width,
                tokens.getSize());
  return tokens.getSize() - height * width;
}

Value align_to_axis(const Layer& layer, const TensorValue& x, int axis, Value table) {
  llvm::SmallVector<int64_t> sizes(x.type().rank(), 1);
  sizes[axis] = nn::get_type(table).size(0);
  sizes.back() = nn::get_type(table).width();
  return layer.reshape(table, sizes);
}

Value resize_grid(const Layer& layer, Value table, Grid from, Grid to, nn::Filter filter, double offset) {
  const int64_t width = nn::get_type(table).width();
  const Value cells = layer.reshape(table, {from[0], from[1], width});
  const Value resized =
      layer.make<nn::ResizeOp>(nn::get_label(table.getDefiningOp()), cells, to[0], to[1], filter, offset);
  return layer.reshape(resized, {to[0] * to[1], width});
}

Value make_sine_table(const Layer& layer, nn::AxisAttr tokens, int64_t width) {
  const std::string label = layer.label("positions");
  const Waves waves(layer, layer.keys, label, width);
  const int64_t steps = waves.count() - layer["endpoint"].flag();
  if (steps == 0)
    layer["endpoint"].reject(
        "\"endpoint\" requires at least 2 frequencies; got 1. Remove it, or increase the width");
  const int64_t leading = leading_tokens(layer.keys, tokens);
  const Value cells = waves.table(tokens.getSize(), steps, layer["layout"] == "interleaved");
  return leading == 0 ? cells : stack_rows(layer, layer.zeros(label, {leading, width}), cells);
}

Value make_rotary_table(const Layer& layer, nn::AxisAttr tokens, int64_t head_width) {
  const Node options = layer["rotary"];
  const bool is_centered = options["coordinates"] == "centered";
  if (options.has("reference_grid") && (is_centered || !options.has("grid")))
    options["reference_grid"].reject(
        "this key applies only to the index coordinates of a \"grid\"; remove it");
  if (is_centered && tokens.getBounded())
    options["coordinates"].reject("centered coordinates require an axis of fixed length; got a bounded one");
  if (options.has("frequencies") && options["frequencies"].text().contains("{}"))
    options["frequencies"].reject("all blocks share the frequencies; expected a key without {{}}");
  const std::string label = layer.part("angles");
  const Waves waves(layer, options, label, head_width);
  const int64_t leading = leading_tokens(options, tokens);
  const Value cells = waves.table(tokens.getSize(), waves.count(), /*interleaved=*/true);
  if (leading == 0) return cells;
  const Value unturned =
      waves.of(layer.zeros(label, {leading, 1}), layer.zeros(label, head_width / 2), /*interleaved=*/true);
  return stack_rows(layer, unturned, cells);
}

Value build_relative_table(const Layer& layer, nn::AxisAttr tokens, int64_t heads) {
  const Node options = layer["relative_positions"];
  const int64_t leading = count_tokens_before_grid(options["grid"], tokens);
  const Grid grid = options["grid"].pair();
  const Grid trained = options.has("trained_grid") ? options["trained_grid"].pair() : grid;
  const int64_t entries = count_relative_entries(trained[0], trained[1], leading);
  const std::string label = layer.part("relative_bias");
  const Node keys = options["weights"];
  llvm::SmallVector<Value> terms;
  for (const Node& key : keys.json().is_array() ? keys.items() : std::vector{keys})
    terms.push_back(layer.weight(label, key.text(), nn::Init::embedding, {entries, heads}));
  Value table = terms.size() == 1 ? terms[0] : layer.make<nn::AddOp>(label, terms);

  if (trained != grid) {
    const auto offsets_in = [](Grid cells) { return Grid{2 * cells[0] - 1, 2 * cells[1] - 1}; };
    const int64_t offsets = count_relative_entries(trained[0], trained[1], 0);
    const Value resized = resize_grid(layer, layer.slice(table, 0, 0, offsets), offsets_in(trained),
                                      offsets_in(grid), nn::Filter::bilinear, 0);
    table = leading == 0 ? resized
                         : stack_rows(layer, resized, layer.slice(table, 0, offsets, entries - offsets));
  }
  const Value by_head = layer.make<nn::PermuteOp>(label, table, llvm::ArrayRef<int64_t>{1, 0});
  return layer.reshape(by_head, nn::get_type(by_head).elements());
}

}  // namespace diecast
