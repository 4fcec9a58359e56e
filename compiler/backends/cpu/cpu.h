// The CPU back end: C++ on Highway and OpenMP.
#pragma once

#include "compiler/backends/common/target.h"
#include "runtime/cpu/attention/layout.h"
#include "runtime/cpu/layout.h"

namespace diecast {

void add_cpu_targets(Targets& targets);

// The components of the Target. `matrices` is the GEMM operand type.
std::unique_ptr<const KernelLibrary> get_cpu_kernels(Operand matrices);
Format get_cpu_format(plan::ParamOp param);
SourceTemplate make_cpu_template(plan::ProgramOp program, std::size_t weight_bytes);

}  // namespace diecast
