// Packs a matrix as the CPU runtime's Matrix.
#pragma once

#include <span>

#include "runtime/cpu/attention/layout.h"
#include "runtime/cpu/layout.h"

namespace diecast {

std::size_t get_matrix_bytes(int inputs, int outputs, Operand type);

// `weights` is [outputs, inputs], and `out` holds get_matrix_bytes() zero bytes.
void pack_matrix(std::span<const double> weights, int inputs, Operand type, void* out);

// Packs a ConvolutionFilter (16 matrices) from [outputs, 3, 3, inputs].
void pack_filter(std::span<const double> weights, int inputs, Operand type, void* out);

// Packs a SymmetricMatrix from [outputs, side, side].
std::size_t get_symmetric_matrix_bytes(int side, int outputs, Operand type);
void pack_symmetric_matrix(std::span<const double> weights, int side, Operand type, void* out);

// Packs a Performer's int16 projection matrix from [features, head_width].
std::size_t get_int16_projection_bytes(int head_width, int features);
void pack_int16_projection(std::span<const double> projection, int head_width, void* out);

}  // namespace diecast
