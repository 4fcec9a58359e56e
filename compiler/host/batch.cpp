#include "compiler/host/batch.h"

#include <cmath>

#include "compiler/importers/hints.h"
#include "compiler/io/tensors/results.h"
#include "compiler/support/printable.h"
#include "compiler/weights/seeded.h"

namespace diecast {

namespace fs = std::filesystem;

namespace {

HostTensor from_array(const Array& array, const nn::TensorSpec& spec) {
  HostTensor tensor{array.dims};
  if (spec.shape.getElement().isF32()) {
    tensor.floats.assign(array.values.begin(), array.values.end());
  } else {
    tensor.integers.assign(array.values.begin(), array.values.end());
  }
  return tensor;
}

// Infers each dynamic dimension from the tensors, and the changes that would make mismatched tensors fit.
class DimensionResolver {
 public:
  DimensionResolver(const Compilation& compilation, const fs::path& path)
      : description_(compilation.description), file_(path) {}

  void measure(const nn::TensorSpec& spec, bool is_image, const Dims& found) {
    const llvm::ArrayRef<nn::AxisAttr> axes = spec.shape.getAxes();
    const std::string shape_error =
        fmt::format("{} has shape [{}]; expected {}", spec.name, fmt::join(found, ", "), format_shape(axes));
    if (found.size() != axes.size()) {
      reject("{}: {}; {}", file_, shape_error,
             found.size() + 1 == axes.size() ? "add a batch axis in front" : "reshape it");
    }
    if (is_image && found[1] != axes[1].getSize() && found[3] == axes[1].getSize()) {
      reject("{}: {}; move the channels in front of the height and the width", file_, shape_error);
    }
    for (const auto [axis, size] : llvm::zip(axes, found)) {
      const std::string name = axis.getName().str();
      if (name.empty() && size != axis.getSize())
        reject("{}: {}; change that input's shape in {}", file_, shape_error, description_.given.file);
      if (name.empty()) continue;
      if (size == 0) {
        reject("{}: {} has no {}, and the model takes from 1 to {}; {}", file_, spec.name, name,
               axis.getSize(), get_empty_axis_hint(name));
      }
      if (dynamic_dims.try_emplace(name, size).first->second != size) {
        reject("{}: {} has {} {}, but an earlier axis of that dimension has {}; expected equal sizes", file_,
               spec.name, size, name, dynamic_dims[name]);
      }
      if (axis.getBounded() ? size <= axis.getSize() : size == axis.getSize()) continue;
      if (problem_.empty()) {
        problem_ = axis.getBounded() ? fmt::format("{} has {} {}, over the bound of {}", spec.name, size,
                                                   name, axis.getSize())
                                     : shape_error;
      }
      changes_[name] = axis.getBounded() ? fmt::format(R"({{"max":{}}})", size) : std::to_string(size);
    }
  }

  void finish() const {
    if (changes_.empty()) return;
    reject("{}: {}; to fit it, add {}", file_, problem_,
           format_resize_options(description_, changes_, dynamic_dims));
  }

  DynamicDims dynamic_dims;

 private:
  const Description& description_;
  std::string file_, problem_;
  std::map<std::string, std::string> changes_;
};

HostTensor read_input(const nn::TensorSpec& spec, bool is_image, const StoredTensor& stored,
                      const fs::path& path) {
  const auto reject_element = [&](double value, std::ptrdiff_t at, const char* expected) {
    reject("{}: {} has {} at element {}; every element must be {}", path.string(), spec.name, value, at,
           expected);
  };
  if (spec.shape.getElement().isF32()) {
    if (stored.dtype == "U8" && is_image) {
      reject("{}: {} holds raw 8-bit pixels; normalize them to floats, or pass the image file", path.string(),
             spec.name);
    }
    HostTensor tensor{stored.shape, std::vector<float>(count_elements(stored.shape))};
    stored.read_floats(tensor.floats);
    const auto bad = std::ranges::find_if(tensor.floats, [](float value) { return !std::isfinite(value); });
    if (bad != tensor.floats.end()) reject_element(*bad, bad - tensor.floats.begin(), "a finite f32");
    return tensor;
  }
  Array array(stored.shape);
  stored.read(array.values);
  const auto bad = std::ranges::find_if(
      array.values, [](double value) { return value != std::trunc(value) || std::abs(value) > 0x1p53; });
  if (bad != array.values.end()) reject_element(*bad, bad - array.values.begin(), "an integer");
  return from_array(array, spec);
}

TensorFile read_input_tensors(const fs::path& path, std::string_view format_hint) try {
  return read_tensors(path);
} catch (const InputError& error) {
  reject("{}{}", error.what(), format_hint);
}

}  // namespace

Array HostTensor::to_array() const {
  Array array(dims);
  std::ranges::copy(floats, array.values.begin());
  std::ranges::copy(integers, array.values.begin());
  return array;
}

HostTensor HostTensor::sample(int64_t index) const {
  const std::size_t each = floats.size() / dims[0];
  return {with_size(dims, 0, 1), std::vector(std::from_range, std::span(floats).subspan(index * each, each))};
}

std::vector<Array> to_arrays(const std::vector<HostTensor>& tensors) {
  std::vector<Array> arrays;
  std::ranges::transform(tensors, std::back_inserter(arrays), &HostTensor::to_array);
  return arrays;
}

const StoredTensor& find_tensor(const nn::TensorSpec& spec, std::size_t specs, const TensorFile& file,
                                const fs::path& path) {
  if (file.contains(spec.name)) return file.at(spec.name);
  const auto is_tensor = [&](const auto& entry) { return entry.first != kRowFiles || file.size() == 1; };
  if (specs == 1 && llvm::count_if(file, is_tensor) == 1) return llvm::find_if(file, is_tensor)->second;
  std::vector<std::string> names;
  for (const auto& [name, tensor] : file) {
    if (names.size() < 8) names.push_back(format_truncated(name));
  }
  reject("{}: there is no tensor \"{}\" among [{}]; save it under that name", path.string(), spec.name,
         fmt::join(names, ", "));
}

Batch read_batch(const Compilation& compilation, const fs::path& path, std::string_view format_hint) {
  const TensorFile file = read_input_tensors(path, format_hint);
  const std::vector<nn::TensorSpec>& specs = compilation.interface.inputs;
  DimensionResolver resolver(compilation, path);
  const auto is_image = [&](std::size_t input) {
    return compilation.description.stack.value["inputs"][input]["type"] == "image";
  };
  for (const auto& [input, spec] : llvm::enumerate(specs)) {
    resolver.measure(spec, is_image(input), find_tensor(spec, specs.size(), file, path).shape);
  }
  resolver.finish();
  Batch batch{{}, resolver.dynamic_dims};
  for (const auto& [input, spec] : llvm::enumerate(specs)) {
    batch.inputs.push_back(
        read_input(spec, is_image(input), find_tensor(spec, specs.size(), file, path), path));
  }
  return batch;
}

DynamicDims resolve_dynamic_dims(const Compilation& compilation, std::span<const HostTensor> inputs,
                                 const fs::path& path) {
  DimensionResolver resolver(compilation, path);
  for (const auto& [spec, input] : llvm::zip(compilation.interface.inputs, inputs))
    resolver.measure(spec, /*is_image=*/false, input.dims);
  resolver.finish();
  return resolver.dynamic_dims;
}

Batch make_seeded_batch(const Compilation& compilation, const DynamicDims& dynamic_dims, uint64_t seed) {
  Batch batch{{}, dynamic_dims};
  for (const nn::TensorSpec& spec : compilation.interface.inputs)
    batch.inputs.push_back(from_array(make_seeded_inputs(spec, dynamic_dims, seed)[0], spec));
  return batch;
}

}  // namespace diecast
