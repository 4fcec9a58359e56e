// Position tables. They are ops on weights, and so are evaluated at packing time.
#pragma once

#include "compiler/frontend/builder.h"

namespace diecast {

using Grid = std::array<std::int64_t, 2>;  // [height, width]

// The number of `tokens` before the grid that a layer names. Rejects a grid with more cells than that.
int64_t count_tokens_before_grid(const Node& grid, nn::AxisAttr tokens);

// Broadcasts a table of [tokens, width] along an axis of x.
mlir::Value align_to_axis(const Layer& layer, const TensorValue& x, int axis, mlir::Value table);

// Interpolates a table that has a row for each cell of a grid.
mlir::Value resize_grid(const Layer& layer, mlir::Value table, Grid from, Grid to, nn::Filter filter,
                        double offset);

// What a sine_positions layer adds: [tokens, width].
mlir::Value make_sine_table(const Layer& layer, nn::AxisAttr tokens, int64_t width);

// For an attention's `rotary`: [tokens, head width], with the sine and the cosine of each pair's angle.
mlir::Value make_rotary_table(const Layer& layer, nn::AxisAttr tokens, int64_t head_width);

// For its `relative_positions`: the entries of one head after another.
mlir::Value build_relative_table(const Layer& layer, nn::AxisAttr tokens, int64_t heads);

}  // namespace diecast
