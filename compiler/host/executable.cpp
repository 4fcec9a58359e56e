#include "compiler/host/executable.h"

#include <llvm/Support/xxhash.h>
#include <omp.h>

namespace diecast {

namespace {

// Four of these bytes form an f32 NaN, and two form a 16-bit NaN.
constexpr std::byte kPoison{0xff};

bool is_poison(std::span<const std::byte> bytes) {
  return std::ranges::count(bytes, kPoison) == std::ssize(bytes);
}

// Whether only the first `private_bytes` and the buffers of `owner` have been written.
bool are_guards_intact(mlir::Operation* owner, std::span<const std::byte> memory, int64_t private_bytes) {
  std::map<int64_t, int64_t> buffers = {{std::ssize(memory), 0}};
  for (plan::BufferOp buffer : plan::get_buffers(owner)) {
    buffers[buffer.getOffset().value_or(0)] = plan::get_bytes(buffer.getType());
  }
  for (const auto& [offset, bytes] : buffers) {
    if (!is_poison(memory.subspan(private_bytes, offset - private_bytes))) return false;
    private_bytes = offset + bytes;
  }
  return true;
}

}  // namespace

std::vector<int> count_arguments(const Compilation& compilation, const DynamicDims& dynamic_dims) {
  std::vector<int> arguments;
  for (const nn::AxisAttr count : compilation.interface.dynamic_dims)
    arguments.push_back(static_cast<int>(dynamic_dims.resolve(count)));
  return arguments;
}

Executable::Executable(const Compilation& compilation, const WeightSource& weights, int threads)
    : compilation_(compilation),
      weights_(compilation.packer.pack(weights)),
      library_(compilation.library(), compilation.sources.name),
      threads_(threads > 0 ? threads : omp_get_max_threads()) {
  library_.view(weights_.bytes());
  library_.start({threads_, nullptr, nullptr, nullptr});
}

std::string Executable::identity() const {
  const std::span<const std::byte> weights = weights_.bytes();
  std::string hashes = std::to_string(
      llvm::xxh3_64bits({reinterpret_cast<const std::uint8_t*>(weights.data()), weights.size()}));
  for (const auto& [name, text] : compilation_.sources.files)
    hashes += std::to_string(llvm::xxh3_64bits(text));
  return std::to_string(llvm::xxh3_64bits(hashes));
}

std::vector<HostTensor> Executable::allocate_outputs(const Batch& batch, std::size_t guard_floats) const {
  std::vector<HostTensor> outputs;
  for (const nn::TensorSpec& spec : compilation_.interface.outputs) {
    const Dims dims = batch.dynamic_dims.resolve(spec.shape);
    outputs.push_back({dims, std::vector(count_elements(dims) + guard_floats, std::bit_cast<float>(~0U))});
  }
  return outputs;
}

void Executable::run(const Batch& batch, std::vector<HostTensor>& outputs) const {
  library_.run(llvm::map_to_vector(
                   batch.inputs, [](const HostTensor& input) -> const void* { return input.bytes().data(); }),
               llvm::map_to_vector(outputs, [](HostTensor& output) { return output.floats.data(); }),
               count_arguments(compilation_, batch.dynamic_dims));
  for (HostTensor& output : outputs) {
    if (!is_poison(output.bytes().subspan(4 * count_elements(output.dims)))) {
      throw std::logic_error("generated code wrote past an output");
    }
    output.floats.resize(count_elements(output.dims));
  }
}

std::vector<HostTensor> Executable::run(const Batch& batch) const {
  std::vector<HostTensor> outputs = allocate_outputs(batch, 0);
  run(batch, outputs);
  return outputs;
}

std::vector<HostTensor> Executable::run_checked(const Batch& batch, const StepObserver<float>& observer) {
  std::vector<HostTensor> outputs = allocate_outputs(batch, 64);
  if (!compilation_.target.has_observable_steps()) {
    run(batch, outputs);
    return outputs;
  }

  plan::ProgramOp program = compilation_.program();
  const std::size_t each = program.getScratchBytes();
  const Mapping memory(library_.model().workspace_bytes(threads_));
  if (memory.bytes().empty()) throw std::bad_alloc();
  std::ranges::fill(memory.bytes(), kPoison);
  const auto shared = memory.bytes().first(program.getSharedBytes());
  const auto scratch = memory.bytes().subspan(shared.size(), each * threads_);
  const auto find = [&](mlir::Value value) -> const float* {
    auto buffer = value.getDefiningOp<plan::BufferOp>();
    if (buffer) return reinterpret_cast<const float*>(&shared[buffer.getOffset().value_or(0)]);
    return outputs[mlir::cast<mlir::BlockArgument>(value).getArgNumber() - batch.inputs.size()].floats.data();
  };

  const std::vector<plan::StepOp> steps = list_executed_steps(program, batch.dynamic_dims);
  auto next = steps.begin();
  plan::StepOp culprit;
  auto after_step = [&] {
    plan::StepOp step = *next++;
    for (std::size_t at = 0; at < scratch.size() && !culprit; at += each) {
      if (!are_guards_intact(step, scratch.subspan(at, each), step.getTemporary())) culprit = step;
    }
    std::ranges::fill(scratch, kPoison);
    if (observer) observer(step, find);
  };
  library_.start(
      {threads_, nullptr, &after_step, [](void* call) { (*static_cast<decltype(after_step)*>(call))(); }},
      memory.bytes());
  run(batch, outputs);
  library_.start({threads_, nullptr, nullptr, nullptr});
  if (culprit)
    throw std::logic_error("this step wrote outside its scratch buffers: " + describe_kernels(culprit));
  if (!are_guards_intact(program, shared, 0))
    throw std::logic_error("a step wrote outside the workspace's buffers");
  return outputs;
}

}  // namespace diecast
