// All CPU kernels. Highway includes this file once per instruction set. Nothing else includes the other
// -inl.h files, so they need no guards, and each may use those above it.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
#if HWY_TARGET <= HWY_AVX3
DIECAST_KEEP_BRANCHES
#endif
// clang-format off
#include "vector-inl.h"
#include "math-inl.h"
#include "gemm/dot-inl.h"
#include "gemm/tile-inl.h"
#include "elementwise-inl.h"
#include "norm-inl.h"
#include "gemm/hadamard-inl.h"
#include "gemm/quantize-inl.h"
#include "gemm/pack_lhs-inl.h"
#include "gemm/panel-inl.h"
#include "gemm/linear-inl.h"
#include "attention/scoring-inl.h"
#include "attention/query_tile-inl.h"
#include "attention/attention-inl.h"
#include "attention/attention_int16-inl.h"
#include "attention/tied_attention-inl.h"
#include "attention/performer-inl.h"
#include "attention/performer_int16-inl.h"
#include "convolution-inl.h"
#include "outer_product-inl.h"
#include "pool-inl.h"
#include "embedding-inl.h"
// clang-format on
HWY_AFTER_NAMESPACE();
