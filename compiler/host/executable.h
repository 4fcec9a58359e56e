// A compiled model that is built, loaded and ready to run.
#pragma once

#include "compiler/host/batch.h"
#include "compiler/host/library.h"

namespace diecast {

class Executable {
 public:
  // Zero threads leaves the choice to OpenMP.
  Executable(const Compilation& compilation, const WeightSource& weights, int threads);

  std::vector<HostTensor> run(const Batch& batch) const;

  // Changes with the source and with the weights.
  std::string identity() const;

  // For a checked compilation. The workspace and the outputs start as NaN, so that a read of
  // anything unwritten shows in the result. Throws if a step writes outside its buffers.
  std::vector<HostTensor> run_checked(const Batch& batch, const StepObserver<float>& observer = {});

 private:
  // Filled with NaN, and padded by `guard_floats` elements.
  std::vector<HostTensor> allocate_outputs(const Batch& batch, std::size_t guard_floats) const;
  void run(const Batch& batch, std::vector<HostTensor>& outputs) const;

  const Compilation& compilation_;
  Mapping weights_;
  Library library_;
  int threads_;
};

// The dynamic dimensions, in the order that generated code takes them.
std::vector<int> count_arguments(const Compilation& compilation, const DynamicDims& dynamic_dims);

}  // namespace diecast
