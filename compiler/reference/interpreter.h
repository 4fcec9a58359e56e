// Runs a model in float64, at any stage of the compiler.
#pragma once

#include <functional>
#include <map>

#include "compiler/dialect/plan/plan.h"
#include "compiler/support/array.h"

namespace diecast {

// Returns the weight that an op names, for the given block of a repeat.
using WeightSource = std::function<Array(nn::WeightOp weight, int64_t block)>;

// The dynamic dimensions of one run. A missing one is at its bound.
struct DynamicDims : std::map<std::string, int64_t, std::less<>> {
  int64_t resolve(nn::AxisAttr axis) const;
  Dims resolve(nn::TensorType type) const;
};

// For a model in the nn dialect.
struct Interpretation {
  // Accumulates GEMMs in f32 and rounds each op's result to f32, to estimate the error of f32 arithmetic.
  bool in_f32 = false;
  std::function<void(double fraction_done)> report;
};

// Inputs and outputs are in declaration order, and in the shapes that callers see.
std::vector<Array> interpret(mlir::ModuleOp model, const WeightSource& weights, std::vector<Array> inputs,
                             const DynamicDims& dynamic_dims, const Interpretation& how = {});

Array evaluate_initializer(nn::InitializerOp initializer, const WeightSource& weights, int64_t block);

// Called after each step of a plan, with an accessor for the elements of a buffer or an output.
template <class Element>
using StepObserver =
    std::function<void(plan::StepOp step, llvm::function_ref<const Element*(mlir::Value memory)> find)>;

// interpret() for a plan. Memory is NaN until written, and buffers alias exactly as in generated code.
std::vector<Array> interpret_plan(plan::ProgramOp program, const WeightSource& weights,
                                  std::vector<Array> inputs, const DynamicDims& dynamic_dims,
                                  const StepObserver<double>& observer = {});

}  // namespace diecast
