// Every size at which the compiler or the runtime selects another kernel, rewrite or schedule.
#pragma once

#include <span>

namespace diecast {

// Of an input [batch, sequences, tokens, width], and of the layer that reads it.
struct LayerSizes {
  int sequence_count = 1, token_count = 7, width = 32, head_width = 16, feature_count = 16;
};

enum class LayerKind {
  kSoftmax,
  kPerformer,
  kTied,
  kLinear,
  kFeedForward,
  kPairLinear,
  kConvolution,
  kOuterProduct
};

struct Threshold {
  const char* selects;
  LayerKind layer;
  int LayerSizes::* dimension;
  int last_below;          // the largest size on the lower side
  LayerSizes others = {};  // the sizes that the selection needs in the other dimensions
  int step = 1;            // from `last_below` to the smallest size on the upper side
};

std::span<const Threshold> get_thresholds();

}  // namespace diecast
