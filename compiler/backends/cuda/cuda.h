// The CUDA back end, for a GPU or for the simulator.
#pragma once

#include "compiler/backends/common/target.h"
#include "runtime/cuda/gemm/layout.h"

namespace diecast {

void add_cuda_targets(Targets& targets);

// The GEMM operand type.
enum class CudaOperand : std::uint8_t { kF32, kF16, kBf16 };

// From this many rows on, isolate-gemms also takes linears of a medium size.
inline constexpr int kMinRowsToIsolate = 4096;

// Attention splits its keys among blocks only if that saves more time than the launch that merges the
// results.
inline constexpr int kMinSplitKeys = 256, kMinKeySplits = 4;

// The components of the Target.
std::unique_ptr<const KernelLibrary> get_cuda_kernels(CudaOperand operand);
Format get_cuda_format(plan::ParamOp param);
SourceTemplate make_cuda_template(plan::ProgramOp program, std::size_t weight_bytes);

// The runtime's name for the element type.
std::string get_cuda_element_name(mlir::Type element);
cuda::LaunchConfig get_launch_config(plan::StepOp step);  // per thread block
cuda::Footprint get_cuda_footprint(plan::ProgramOp program);

}  // namespace diecast
