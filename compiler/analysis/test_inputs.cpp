#include "compiler/analysis/test_inputs.h"

namespace diecast {

namespace {

// Chooses distinct sizes, to expose swapped dimensions. A long axis spans more than two vectors.
DynamicDims choose_small_dims(const nn::Interface& interface) {
  DynamicDims dynamic_dims;
  for (const auto [index, dim] : llvm::enumerate(interface.dynamic_dims)) {
    const bool is_batch = dim == interface.inputs[0].shape.getAxes()[0];
    const auto size = static_cast<int64_t>((is_batch ? 3 : dim.getSize() > 64 ? 33 : 3) + 2 * index);
    dynamic_dims[dim.getName().str()] = std::min(size, dim.getSize());
  }
  return dynamic_dims;
}

Batch make_constant_input(Batch batch, float value) {
  for (HostTensor& input : batch.inputs) std::ranges::fill(input.floats, value);
  return batch;
}

Batch make_constant_images(Batch batch, const Preprocessing& preprocessing, int level) {
  const std::size_t channel_size = std::size_t{1} * preprocessing.height * preprocessing.width;
  for (auto [index, value] : llvm::enumerate(batch.inputs[0].floats))
    value = normalized(preprocessing, static_cast<int>(index / channel_size % preprocessing.channels), level);
  return batch;
}

}  // namespace

std::vector<TestInput> make_test_inputs(const Compilation& compilation, std::uint64_t seed) {
  const Batch noise = make_seeded_batch(compilation, choose_small_dims(compilation.interface), seed);
  if (const std::optional<Preprocessing>& preprocessing = compilation.preprocessing) {
    return {{"noise", noise},
            {"a white image", make_constant_images(noise, *preprocessing, 255)},
            {"a black image", make_constant_images(noise, *preprocessing, 0)}};
  }
  return {
      {"noise", noise}, {"ones", make_constant_input(noise, 1)}, {"zeros", make_constant_input(noise, 0)}};
}

}  // namespace diecast
