#include "compiler/weights/checkpoint.h"

#include <fnmatch.h>
#include <llvm/Support/Regex.h>

#include <cfloat>
#include <cmath>
#include <set>

#include "compiler/importers/hints.h"
#include "compiler/support/block_key.h"

namespace diecast {

namespace {

// In the order in which the model uses them.
using Expected = std::vector<std::pair<std::string, Dims>>;

Expected get_weights(mlir::ModuleOp model, const Checkpoint& checkpoint) {
  Expected expected;
  model.walk([&](nn::WeightOp weight) {
    auto repeat = weight->getParentOfType<nn::RepeatOp>();
    for (int64_t i = 0; i < (repeat ? repeat.getCount() : 1); ++i) {
      expected.emplace_back(checkpoint.normalize_key(
                                format_block_key(weight.getKey().str(), repeat ? repeat.getFirst() + i : 0)),
                            DynamicDims().resolve(weight.getType()));
    }
  });
  return expected;
}

// Returns the prefixes that match the largest number of the model's keys.
std::vector<std::string> find_best_prefixes(const TensorFile& checkpoint, const std::set<std::string>& keys) {
  std::map<std::string, int> matches;
  int max = 0;
  for (const auto& [key, tensor] : checkpoint) {
    for (std::size_t at = 0; at < key.size(); at = std::min(key.find('.', at), key.size()) + 1) {
      if (keys.contains(key.substr(at))) max = std::max(max, ++matches[key.substr(0, at)]);
    }
  }
  std::vector<std::string> best;
  for (const auto& [prefix, count] : matches) {
    if (count == max) best.push_back(prefix);
  }
  return best;
}

// Libraries differ in the axes of size 1 that they keep.
bool fits(Dims found, Dims expected) {
  std::erase(found, 1);
  std::erase(expected, 1);
  return found == expected;
}

bool is_real(const StoredTensor& tensor) {
  return llvm::is_contained({"F64", "F32", "F16", "BF16"}, tensor.dtype);
}

// Whether a tensor outside the model may belong to a layer before or after it, and not to the state of
// training.
bool may_be_a_layer(const std::string& key, const StoredTensor& tensor, const std::string& prefix) {
  static const llvm::Regex of_training(
      R"((^|\.)(state\.[0-9]+|optimizer[^.]*|opt|optim|[^.]*scheduler[^.]*|loss|loss_?(fn|func|function)|criterion)"
      R"(|([^.]*_)?metrics?|callbacks|hyper_parameters|(shadow|ema)_params)\.)");
  static const llvm::Regex is_layer_parameter("(bias|mean|std|temperature)$");
  // Next to a state_dict entry, a single tensor is training metadata.
  const bool is_a_note = prefix.contains("state_dict.") && !key.contains('.');
  return is_real(tensor) && !is_a_note && !of_training.match(key) &&
         (tensor.shape.size() > 1 || is_layer_parameter.match(key));
}

class Matcher {
 public:
  Matcher(mlir::ModuleOp model, const Description& description)
      : description_(description),
        checkpoint_(description.checkpoint.tensors),
        file_(description.checkpoint.path),
        expected_(get_weights(model, description.checkpoint)) {
    for (const auto& [key, dims] : expected_) keys_.insert(key);
  }

  std::string choose_prefix() const {
    std::vector<std::string> prefixes = find_best_prefixes(checkpoint_, keys_);
    const std::string& given = description_.checkpoint.prefix;
    if (!given.empty() && (prefixes.empty() || llvm::is_contained(prefixes, given))) return given;
    // If several prefixes match the keys, only those that also match the shapes remain candidates.
    const auto misfits = [&](const std::string& prefix) { return !format_shape_mismatch(prefix).empty(); };
    if (!std::ranges::all_of(prefixes, misfits)) std::erase_if(prefixes, misfits);
    if (prefixes.size() > 1 && !misfits(prefixes[0])) {
      reject("{}: the model is in it more than once, under \"{}\"; choose with --weights-prefix", file_,
             fmt::join(prefixes, "\" and \""));
    }
    return prefixes.empty() ? "" : prefixes[0];
  }

  void check(const std::string& prefix) const {
    const TensorFile unused = find_unused_keys(prefix);
    const std::string beside = find_sibling_layers(prefix);
    if (std::string problem = format_shape_mismatch(prefix); !problem.empty()) {
      if (!unused.empty()) problem += ". It has, unused: " + format_sample_keys(unused);
      if (!beside.empty()) problem += ". Also, " + beside;
      reject("{}: {}", file_, problem);
    }
    if (!beside.empty()) reject("{}: {}", file_, beside);
    if (!unused.empty()) {
      reject(
          "{}: {} would leave {} unused; describe the model that was trained, with all of its layers and "
          "options, or choose a part of the checkpoint with --weights-prefix",
          file_, description_.given.file, format_sample_keys(unused));
    }
  }

 private:
  // Describes the checkpoint's layers outside the model, or is empty. They matter only for a model that takes
  // images: that is a complete network, so they most likely affect the result. Any other model may be a
  // component of a larger one.
  std::string find_sibling_layers(const std::string& prefix) const {
    if (description_.stack.value["inputs"][0]["type"] != "image") return "";
    std::vector<std::string> beside;
    for (const auto& [key, tensor] : checkpoint_) {
      if (!key.starts_with(prefix) && may_be_a_layer(key, tensor, prefix)) beside.push_back(key);
    }
    if (beside.empty()) return "";
    return fmt::format(
        "beside the model under \"{}\" it has {}, which may change the result, as a trained head does; "
        "describe the entire model as a stack, or add --weights-prefix {} to ignore that",
        prefix, format_truncated_list(beside), prefix.substr(0, prefix.size() - 1));
  }

  TensorFile find_unused_keys(const std::string& prefix) const {
    const Json& ignored_keys = description_.stack.value["unused_weights"];
    TensorFile unused;
    for (const auto& [key, tensor] : checkpoint_) {
      if (!key.starts_with(prefix) || count_elements(tensor.shape) == 0) continue;
      const std::string relative_key = key.substr(prefix.size());
      const auto matches = [&](const Json& pattern) {
        return fnmatch(description_.checkpoint.normalize_key(pattern).c_str(), relative_key.c_str(), 0) == 0;
      };
      if (!keys_.contains(relative_key) && std::ranges::none_of(ignored_keys, matches)) unused[key] = tensor;
    }
    return unused;
  }

  // Empty if every weight is present with the expected shape.
  std::string format_shape_mismatch(const std::string& prefix) const {
    for (const auto& [key, dims] : expected_) {
      const auto found = checkpoint_.find(prefix + key);
      if (found == checkpoint_.end()) {
        const auto absent = std::ranges::count_if(
            keys_, [&](const std::string& k) { return !checkpoint_.contains(prefix + k); });
        return fmt::format(
            "{}{} is missing: expected [{}], found nothing ({} of {} weights are missing); check that {} "
            "describes this checkpoint",
            prefix, key, fmt::join(dims, ", "), absent, keys_.size(), description_.given.file);
      }
      const StoredTensor& tensor = found->second;
      if (!fits(tensor.shape, dims)) {
        return fmt::format("{}{} has the wrong shape: expected [{}], found [{}]; {}", prefix, key,
                           fmt::join(dims, ", "), fmt::join(tensor.shape, ", "),
                           get_shape_hint(description_, key));
      }
      if (!is_real(tensor)) {
        return fmt::format("{}{} holds {}; give a checkpoint that is not quantized", prefix, key,
                           tensor.dtype);
      }
    }
    return "";
  }

  const Description& description_;
  const TensorFile& checkpoint_;
  std::string file_;
  Expected expected_;
  std::set<std::string> keys_;
};

}  // namespace

WeightSource load_checkpoint_weights(mlir::ModuleOp model, const Description& description) {
  const Matcher matcher(model, description);
  const std::string prefix = matcher.choose_prefix();
  matcher.check(prefix);
  return [prefix, checkpoint = description.checkpoint](nn::WeightOp weight, int64_t block) {
    const std::string key = prefix + checkpoint.normalize_key(format_block_key(weight.getKey().str(), block));
    const StoredTensor& tensor = checkpoint.tensors.at(key);
    Array array(DynamicDims().resolve(weight.getType()));
    tensor.read(array.values);
    const auto bad =
        std::ranges::find_if(array.values, [](double value) { return !(std::abs(value) <= FLT_MAX); });
    if (bad != array.values.end()) {
      reject(
          "{}: {} of shape [{}] has {} at element {}, where a finite f32 is expected; use a checkpoint from "
          "before training diverged",
          checkpoint.path.string(), key, fmt::join(tensor.shape, ", "), *bad, bad - array.values.begin());
    }
    return array;
  };
}

}  // namespace diecast
