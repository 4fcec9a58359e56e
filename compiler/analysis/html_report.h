// The report of `explain --html`.
#pragma once

#include "compiler/host/compilation.h"

namespace diecast {

// `timings` is a report of `bench --profile`, or null.
std::string render_html_report(const Compilation& compilation, const Json& timings);

}  // namespace diecast
