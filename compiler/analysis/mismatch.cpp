#include "compiler/analysis/mismatch.h"

#include <llvm/ADT/SetVector.h>

#include <cmath>

namespace diecast {

namespace {

// A sketch of a tensor after one step. Random-sign projections preserve its distance from another tensor, so
// no step's memory has to be stored.
struct Sketch {
  plan::StepOp step;
  std::vector<double> sums = std::vector<double>(251);
  int64_t unwritten = 0;
};

// The buffers and outputs that the step accesses. Kernel state is excluded, since the interpreter uses a
// different layout for it.
llvm::SetVector<mlir::Value> get_memory(plan::StepOp step) {
  const mlir::ValueRange outputs = step->getParentOfType<plan::ProgramOp>().output_memory();
  llvm::SetVector<mlir::Value> memory;
  for (const plan::Access& access : plan::get_accesses(step)) {
    auto buffer = access.memory.getDefiningOp<plan::BufferOp>();
    const bool is_shared = buffer ? !buffer.is_scratch() : llvm::is_contained(outputs, access.memory);
    if (is_shared && !access.is_state) memory.insert(access.memory);
  }
  return memory;
}

template <class Element>
StepObserver<Element> make_sketch_observer(std::vector<Sketch>& sketches, const Batch& batch) {
  return [&](plan::StepOp step, llvm::function_ref<const Element*(mlir::Value)> find) {
    for (const mlir::Value memory : get_memory(step)) {
      Sketch& sketch = sketches.emplace_back(step);
      for (const auto [i, value] : llvm::enumerate(
               std::span(find(memory), count_elements(batch.dynamic_dims.resolve(nn::get_type(memory)))))) {
        sketch.unwritten += std::isnan(value);
        if (!std::isnan(value))
          sketch.sums[i % sketch.sums.size()] += i * 0x9e3779b97f4a7c15 >> 63 ? value : -value;
      }
    }
  };
}

}  // namespace

std::string find_first_mismatch(const Compilation& compilation, Executable executable,
                                const WeightSource& weights, const Batch& batch) {
  std::vector<Sketch> built, exact;
  executable.run_checked(batch, make_sketch_observer<float>(built, batch));
  interpret_plan(compilation.program(), weights, to_arrays(batch.inputs), batch.dynamic_dims,
                 make_sketch_observer<double>(exact, batch));
  llvm::SetVector<mlir::Operation*> numbered;
  compilation.program().walk([&](plan::StepOp step) { numbered.insert(step); });
  for (const auto& [actual, expected] : llvm::zip_equal(built, exact)) {
    const double error = actual.unwritten == expected.unwritten
                             ? compute_relative_error(actual.sums, expected.sums)
                             : INFINITY;
    if (error <= compilation.target.tolerance) continue;
    return fmt::format("The first to differ, by about {:.0e}, is step {} of `explain`: {}", error,
                       llvm::find(numbered, actual.step) - numbered.begin() + 1,
                       describe_kernels(actual.step));
  }
  return "No step differs in the checked build, where buffers share no memory.";
}

}  // namespace diecast
