// The peak throughput of the host's multiply-add instruction for one operand type.
#pragma once

#include <string_view>

namespace diecast {

double measure_peak_gflops(std::string_view precision, int threads);

}  // namespace diecast
