#include "compiler/checkpoint/parametrizations.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringRef.h>

#include <cmath>

#include "compiler/io/tensors/strided_array.h"
#include "compiler/support/array.h"
#include "compiler/support/input_error.h"
#include "compiler/support/printable.h"

namespace diecast {

namespace {

// Each NAME for which both NAME + `suffix` and NAME + `other_suffix` are keys.
std::vector<std::string> find_key_pairs(const TensorFile& tensors, llvm::StringRef suffix,
                                        const std::string& other_suffix) {
  std::vector<std::string> names;
  for (const auto& [key, tensor] : tensors) {
    llvm::StringRef name = key;
    if (name.consume_back(suffix) && tensors.contains(name.str() + other_suffix)) names.push_back(name.str());
  }
  return names;
}

// NAME = NAME + `suffix` times NAME_mask.
void apply_mask(TensorFile& tensors, const std::string& name, const char* suffix, const std::string& file) {
  const StoredTensor original = tensors.extract(name + suffix).mapped();
  const StoredTensor mask = tensors.extract(name + "_mask").mapped();
  if (mask.shape != original.shape) {
    reject("{}: {}_mask has shape [{}]; expected [{}], as the weight that it masks; save the model again",
           file, to_printable(name), fmt::join(mask.shape, ", "), fmt::join(original.shape, ", "));
  }
  tensors[name] = make_derived_tensor(original, [mask](std::span<double> values) {
    std::ranges::transform(values, read_values(mask), values.begin(), std::multiplies());
  });
}

// weight_norm keeps only its `dim` in the shape of the magnitude, which is a scalar for dim=None. Returns the
// direction's stride along that axis, or nothing if the shapes are not those of weight_norm.
std::optional<std::int64_t> get_norm_stride(const Dims& magnitude, const Dims& direction) {
  if (magnitude.empty()) return 1;
  if (magnitude.size() != direction.size()) return std::nullopt;
  if (count_elements(magnitude) == 1) return 1;
  const auto axis = std::ranges::find(magnitude, count_elements(magnitude)) - magnitude.begin();
  if (axis == std::ssize(magnitude) || magnitude[axis] != direction[axis]) return std::nullopt;
  return get_row_major_strides(direction)[axis];
}

// name = magnitude · direction / ‖direction‖. Tensors of other shapes stay, and are rejected if unused.
void apply_weight_norm(TensorFile& tensors, const std::string& name, const std::string& magnitude_key,
                       const std::string& direction_key) {
  const StoredTensor magnitude = tensors.at(magnitude_key), direction = tensors.at(direction_key);
  const std::optional<std::int64_t> stride = get_norm_stride(magnitude.shape, direction.shape);
  if (!stride) return;
  tensors.erase(magnitude_key);
  tensors.erase(direction_key);
  tensors[name] = make_derived_tensor(direction, [magnitude, stride = *stride](std::span<double> values) {
    const std::vector<double> magnitudes = read_values(magnitude);
    const auto get_group = [&](std::size_t index) { return index / stride % magnitudes.size(); };
    std::vector<double> squares(magnitudes.size());
    for (const auto [index, value] : llvm::enumerate(values)) squares[get_group(index)] += value * value;
    for (auto [index, value] : llvm::enumerate(values))
      value *= magnitudes[get_group(index)] / std::sqrt(squares[get_group(index)]);
  });
}

// Meta's DINOv3 divides coordinates by stored periods, which its released checkpoints round to bf16.
void invert_rotary_periods(TensorFile& tensors) {
  for (const std::string& prefix : find_key_pairs(tensors, "rope_embed.periods", "cls_token")) {
    tensors[prefix + "rope_embed.frequencies"] = make_derived_tensor(
        tensors.extract(prefix + "rope_embed.periods").mapped(), [](std::span<double> values) {
          for (double& value : values) value = 1 / value;
        });
  }
}

}  // namespace

void resolve_parametrizations(TensorFile& tensors, const std::string& file) {
  for (const std::string& name : find_key_pairs(tensors, "_orig", "_mask"))
    apply_mask(tensors, name, "_orig", file);
  for (const std::string& layer : find_key_pairs(tensors, "qkv.bias", "qkv.bias_mask"))
    apply_mask(tensors, layer + "qkv.bias", "", file);
  for (const std::string& name : find_key_pairs(tensors, "_g", "_v"))
    apply_weight_norm(tensors, name, name + "_g", name + "_v");
  for (const std::string& list : find_key_pairs(tensors, ".original0", ".original1")) {
    constexpr std::string_view kContainer = "parametrizations.";
    const std::size_t start = list.rfind(kContainer);
    if (start == list.npos || tensors.contains(list + ".original2")) continue;
    apply_weight_norm(tensors, std::string(list).erase(start, kContainer.size()), list + ".original0",
                      list + ".original1");
  }
  invert_rotary_periods(tensors);
}

}  // namespace diecast
