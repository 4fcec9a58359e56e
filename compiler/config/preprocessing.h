// A description's settings for images.
#pragma once

#include <optional>

#include "compiler/config/document.h"
#include "runtime/image.h"

namespace diecast {

struct NamedFilter {
  std::string_view name;
  Filter filter;
};
// Pillow numbers them in this order.
inline constexpr NamedFilter kFilters[] = {{"nearest", Filter::kNearest},   {"lanczos", Filter::kLanczos},
                                           {"bilinear", Filter::kBilinear}, {"bicubic", Filter::kBicubic},
                                           {"box", Filter::kBox},           {"hamming", Filter::kHamming}};

inline std::string_view get_name(Filter filter) {
  return std::ranges::find(kFilters, filter, &NamedFilter::filter)->name;
}

// None unless the stack has the settings, and a single input that is an image of one or three channels.
// One channel needs one mean and one deviation.
std::optional<Preprocessing> get_preprocessing(const Node& stack);

}  // namespace diecast
