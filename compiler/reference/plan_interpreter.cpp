// Executes a plan's tasks sequentially.
#include <llvm/ADT/TypeSwitch.h>

#include <cmath>

#include "compiler/reference/interpreter.h"
#include "compiler/reference/kernels.h"

namespace diecast {

using namespace mlir;

namespace {

int64_t get_min_element_bytes(plan::ProgramOp program) {
  int64_t bytes = 4;
  program.walk(
      [&](plan::BufferOp buffer) { bytes = std::min(bytes, plan::element_bytes(buffer.getType())); });
  return bytes;
}

class PlanInterpreter {
 public:
  PlanInterpreter(plan::ProgramOp program, const WeightSource& weights, const DynamicDims& dynamic_dims,
                  const StepObserver<double>& observer)
      : observer_(observer),
        weights_(weights),
        dynamic_dims_(dynamic_dims),
        cell_bytes_(get_min_element_bytes(program)),
        shared_(program.getSharedBytes() / cell_bytes_, NAN),
        scratch_(program.getScratchBytes() / cell_bytes_, NAN) {}

  void bind(Value argument, Array& array) { memory_[argument] = array.values.data(); }

  // Views are resolved when a kernel uses them.
  void run(Block& block) {
    for (Operation& op : block) {
      llvm::TypeSwitch<Operation*>(&op)
          .Case<plan::BufferOp, plan::ParamOp, plan::LoopOp, plan::StepOp, plan::ChunkLoopOp, plan::Kernel>(
              [&](auto typed) { run(typed); })
          .Case([&](plan::IndexOp index) { ranges_[index] = {static_cast<int>(index.getValue()), 1}; })
          .Case([&](plan::FullRangeOp full_range) { ranges_[full_range] = {0, count(full_range.getAxis())}; })
          .Case([&](plan::LocalOp local) { ranges_[local] = ranges_.lookup(local.getInput()).local(); })
          .Case([&](plan::OffsetOp offset) {
            ranges_[offset] = ranges_.lookup(offset.getInput()) + static_cast<int>(offset.getBy());
          });
    }
  }

 private:
  int count(nn::AxisAttr axis) const { return static_cast<int>(dynamic_dims_.resolve(axis)); }

  int count(ArrayRef<nn::AxisAttr> axes) const {
    int product = 1;
    for (const nn::AxisAttr axis : axes) product *= count(axis);
    return product;
  }

  void run(plan::BufferOp buffer) {
    if (const auto offset = buffer.getOffset()) {
      std::vector<double>& cells = buffer.is_scratch() ? scratch_ : shared_;
      memory_[buffer] = &cells[*offset / cell_bytes_];
    } else {
      unplanned_[buffer] = Array({buffer.getType().elements()}, NAN);
      bind(buffer, unplanned_[buffer]);
    }
  }

  void run(plan::ParamOp param) {
    auto initializer =
        SymbolTable::lookupNearestSymbolFrom<nn::InitializerOp>(param, param.getInitializerAttr());
    const int64_t block = initializer.getFirst().value_or(0) + ranges_.lookup(param.getRepetition()).first;
    const auto [entry, is_new] = params_.try_emplace({initializer, block});
    if (is_new) entry->second = evaluate_initializer(initializer, weights_, block);
    bind(param, entry->second);
  }

  void run(plan::LoopOp loop) {
    for (int index = 0; index < count(loop.getAxis()); ++index) {
      ranges_[loop.index()] = {index, 1};
      run(*loop.getBody());
    }
  }

  void run(plan::StepOp step) {
    const int rows = count(step.getRows());
    const int tiles = step.getTile() ? ceil_div(rows, static_cast<int>(step.getTile())) : 1;
    // In reverse order, to expose any dependence on the order of tasks.
    for (int task = count(step.getSequences()) * tiles - 1; task >= 0; --task) {
      ranges_[step.task_rows()] = split_range(rows, tiles, task % tiles);
      int sequence = task / tiles;
      for (const auto [index, axis] : llvm::zip(step.sequence_indices(), step.getSequences())) {
        ranges_[index] = {sequence % count(axis), 1};
        sequence /= count(axis);
      }
      std::ranges::fill(scratch_, NAN);
      run(*step.getBody());
    }
    if (observer_) observer_(step, [&](Value memory) { return memory_.lookup(memory); });
  }

  void run(plan::ChunkLoopOp chunk_loop) {
    for (const Range chunk :
         Chunks(ranges_.lookup(chunk_loop.getRows()), static_cast<int>(chunk_loop.getLimit()))) {
      ranges_[chunk_loop.chunk()] = chunk;
      run(*chunk_loop.getBody());
    }
  }

  void run(plan::Kernel kernel) const {
    interpret_kernel(kernel, {.memory = [&](Value operand) { return get_strided_view(operand); },
                              .range = [&](Value subscript) { return ranges_.lookup(subscript); }});
  }

  Strided get_strided_view(Value operand) const {
    using Triple = std::array<int64_t, 3>;
    if (auto param = operand.getDefiningOp<plan::ParamOp>()) {
      const int64_t width = param.getType().width();
      return {memory_.lookup(param),
              {Triple{1, param.getType().elements() / width, width}, Triple{1, width, 1}}};
    }
    auto view = operand.getDefiningOp<plan::ViewOp>();
    const Dims dims = dynamic_dims_.resolve(view.getMemory().getType());
    double* data = memory_.lookup(view.getMemory()) + view.getColumn();
    Triple extents = {1, 1, view.getWidth()}, strides = {1, 1, 1};
    for (const auto [axis, subscript] : llvm::enumerate(view.getSubscripts())) {
      const int64_t stride = view.getFlat() ? dims.back() : count_elements(std::span(dims).subspan(axis + 1));
      const Range range = ranges_.lookup(subscript);
      data += range.first * stride;
      const bool is_across = view.getAcross() == static_cast<int64_t>(axis);
      if (!is_across && !isa<plan::RangeType>(subscript.getType())) continue;
      extents[is_across ? 0 : 1] = range.count;
      strides[is_across ? 0 : 1] = stride;
    }
    return {data, {extents, strides}};
  }

  const StepObserver<double>& observer_;
  const WeightSource& weights_;
  const DynamicDims& dynamic_dims_;
  int64_t cell_bytes_;  // bytes of planned memory per double
  std::vector<double> shared_, scratch_;
  std::map<Operation*, Array> unplanned_;
  std::map<std::pair<Operation*, int64_t>, Array> params_;
  DenseMap<Value, double*> memory_;
  DenseMap<Value, Range> ranges_;  // an index is a range of length 1
};

}  // namespace

std::vector<Array> interpret_plan(plan::ProgramOp program, const WeightSource& weights,
                                  std::vector<Array> inputs, const DynamicDims& dynamic_dims,
                                  const StepObserver<double>& observer) {
  std::vector<Array> outputs;
  for (const nn::TensorSpec& spec : program.interface().outputs)
    outputs.emplace_back(dynamic_dims.resolve(spec.shape), NAN);
  PlanInterpreter interpreter(program, weights, dynamic_dims, observer);
  for (auto [memory, array] : llvm::zip_equal(program.input_memory(), inputs))
    interpreter.bind(memory, array);
  for (auto [memory, array] : llvm::zip_equal(program.output_memory(), outputs))
    interpreter.bind(memory, array);
  interpreter.run(*program.getBody());
  return outputs;
}

}  // namespace diecast
