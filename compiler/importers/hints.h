// Hints on how to change a description, in terms of its architecture. Later stages append them to their
// errors.
#pragma once

#include "compiler/importers/description.h"

namespace diecast {

// The --set options that give dynamic dimensions these values, which are JSON. `sizes` has the size found for
// every dimension.
std::string format_resize_options(const Description& description, std::map<std::string, std::string> values,
                                  const std::map<std::string, std::int64_t, std::less<>>& sizes);

// For an input whose size along this dimension is zero.
std::string get_empty_axis_hint(const std::string& count);

// For a weight of another shape than the description expects.
std::string get_shape_hint(const Description& description, const std::string& key);

}  // namespace diecast
