// Umbrella header of the kernels that generated CUDA source calls.
#pragma once

#include "attention/attention.h"
#include "attention/performer.h"
#include "attention/tied_attention.h"
#include "attention/two_pass_attention.h"
#include "elementwise.h"
#include "embedding.h"
#include "gemm/convolution.h"
#include "gemm/feed_forward.h"
#include "gemm/linear.h"
#include "gemm/outer_product.h"
#include "indices.h"
#include "launcher.h"
#include "norm.h"
#include "pool.h"
