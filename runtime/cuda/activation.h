// Activations at f32 accuracy. All propagate NaN, so that an overflow reaches the outputs.
#pragma once

#include <initializer_list>

#include "vec4.h"

namespace DIECAST_NAMESPACE::cuda {

inline constexpr float kLog2E = 1.44269504f;
inline constexpr float kLowest = -3e38f;

DIECAST_DEVICE float multiply_by_sigmoid(float x, float gate) { return __fdividef(x, 1 + __expf(-gate)); }

// x·Φ(x) = max(x, 0) − t·Φ(−t) for t = |x|. The polynomial is a weighted minimax fit of log₂ Φ(−t). It adds
// an absolute error below 1e-7, in half the instructions of erff().
DIECAST_DEVICE float compute_gelu(float x) {
  const float t = fminf(fabsf(x), 6.5f);
  float exponent = 6.46705985e-6f;
  DIECAST_UNROLL
  for (const float coefficient :
       {-3.61810744e-5f, -4.79476672e-4f, 7.4775666e-3f, -5.2752953e-2f, -0.459136248f, -1.15111172f, -1.0f})
    exponent = fmaf(exponent, t, coefficient);
  return fmaf(-t, exp2_or_zero(exponent), max_or_nan(x, 0));
}

template <Activation kActivation>
DIECAST_DEVICE float activate(float x) {
  if constexpr (kActivation == Activation::kRelu) x = max_or_nan(x, 0);
  if constexpr (kActivation == Activation::kGelu) x = compute_gelu(x);
  if constexpr (kActivation == Activation::kGeluTanh) {
    constexpr float kSlope = 1.5957691216f;  // 2·sqrt(2/π)
    x = multiply_by_sigmoid(x, x * (kSlope + 0.044715f * kSlope * x * x));
  }
  if constexpr (kActivation == Activation::kQuickGelu) x = multiply_by_sigmoid(x, 1.702f * x);
  if constexpr (kActivation == Activation::kSilu) x = multiply_by_sigmoid(x, x);
  if constexpr (kActivation == Activation::kTanh) x = tanhf(x);
  if constexpr (kActivation == Activation::kElu) x = x > 0 ? x : expm1f(x);
  if constexpr (kActivation == Activation::kExp) x = expf(x);
  return x;
}

template <Activation kActivation>
DIECAST_DEVICE Vec4<float> activate(Vec4<float> x) {
  return make_vec4([&](int i) { return activate<kActivation>(x.at[i]); });
}

}  // namespace DIECAST_NAMESPACE::cuda
