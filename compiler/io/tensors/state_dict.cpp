#include "compiler/io/tensors/state_dict.h"

#include <set>
#include <unordered_map>

#include "compiler/io/tensors/distributed_checkpoint.h"
#include "compiler/support/input_error.h"

namespace diecast {
namespace {

using Kind = Pickled::Kind;

// A shared container appears under each of its names, as a tied layer does in a state_dict. These
// limits keep that linear where sharing is nested.
constexpr int kMaxVisits = 64;
constexpr int kMaxDepth = 64;
constexpr std::size_t kLongestName = 512;
constexpr std::size_t kMaxTensors = 250'000;

bool rebuilds_tensor(const Pickled& function) {
  return function.text.starts_with("torch._utils._rebuild_tensor");
}

bool wraps_tensor(const Pickled& function) {
  return function.text.starts_with("torch._utils._rebuild_parameter") ||
         function.text == "torch._utils._rebuild_device_tensor_from_cpu_tensor" ||
         function.text == "torch.nn.parameter.Parameter";
}

const Pickled* get_tensor_arguments(const Pickled& object) {
  if (object.kind != Kind::kCall) return nullptr;
  const Pickled& inner = wraps_tensor(*object.callee) ? (*object.arguments)[0] : object;
  if (inner.kind != Kind::kCall) return nullptr;
  const Pickled& arguments = *inner.arguments;
  if (rebuilds_tensor(*inner.callee)) return &arguments;
  // A subclass of Tensor, or a tensor with attributes: (function, type, arguments, state).
  const bool typed = inner.callee->text.starts_with("torch._tensor._rebuild_from_type");
  return typed && rebuilds_tensor(arguments[0]) ? &arguments[2] : nullptr;
}

// One rank's partition of a tensor: FSDP2's DTensor, or FSDP's ShardedTensor.
bool is_sharded_tensor(const Pickled& object) {
  if (object.kind != Kind::kCall) return false;
  const bool is_subclass = object.callee->text.starts_with("torch._tensor._rebuild_from_type");
  const std::string& type = is_subclass ? (*object.arguments)[1].text : object.callee->text;
  return type.starts_with("torch.distributed.") && type.ends_with("Tensor");
}

class Search {
 public:
  explicit Search(std::string file) : file_(std::move(file)) {}

  std::map<std::string, const Pickled*> found;

  // `prefix` is empty or ends in a dot.
  void visit(const Pickled& object, const std::string& prefix) {
    if (is_sharded_tensor(object) && !prefix.contains("optim")) {
      reject("{}: {:?} is one rank's shard of an FSDP parameter; {}", file_,
             prefix.substr(0, prefix.size() - 1), kFullStateDictHint);
    }
    if (const Pickled* arguments = get_tensor_arguments(object)) {
      found.emplace(prefix.substr(0, prefix.size() - 1), arguments);
      if (found.size() <= kMaxTensors) return;
      reject("{}: holds over {} tensors: save only the model's state_dict", file_, kMaxTensors);
    }
    if (!try_enter(object, prefix)) return;
    for (std::size_t index = 0; index < object.items.size(); ++index) {
      visit(object[index], fmt::format("{}{}.", prefix, index));
    }
    for (const auto& [key, value] : object.entries) visit_entry(*key, *value, prefix);
    if (object.kind == Kind::kCall) visit_instance(object, prefix);
    path_.erase(&object);
  }

 private:
  // Increments the visit count, and returns whether it is within the limit.
  bool try_visit(const Pickled& object) { return ++visits_[&object] <= kMaxVisits; }

  bool try_enter(const Pickled& object, const std::string& prefix) {
    if (object.kind != Kind::kContainer && object.kind != Kind::kCall) return false;
    if (prefix.size() > kLongestName || path_.size() >= kMaxDepth || path_.contains(&object)) return false;
    if (!try_visit(object)) return false;
    path_.insert(&object);
    return true;
  }

  void visit_entry(const Pickled& key, const Pickled& value, const std::string& prefix) {
    if (key.kind == Kind::kText) visit(value, prefix + key.text + ".");
    if (key.kind == Kind::kInteger) visit(value, fmt::format("{}{}.", prefix, key.integer));
  }

  void visit_instance(const Pickled& object, const std::string& prefix) {
    // Python 2 gave an OrderedDict its contents as a list of pairs.
    if (const Pickled& pairs = (*object.arguments)[0];
        object.callee->text == "collections.OrderedDict" && try_visit(pairs)) {
      for (const Pickled* pair : pairs.items) visit_entry((*pair)[0], (*pair)[1], prefix);
    }
    if (!object.state) return;
    // A TorchScript module has its parameters, buffers and submodules in one dict.
    if (object.callee->text.starts_with("__torch__.")) return visit(*object.state, prefix);
    if (try_visit(*object.state)) visit_module(*object.state, prefix);
  }

  void visit_module(const Pickled& attributes, const std::string& prefix) {
    visit(attributes.find("_parameters"), prefix);
    visit(attributes.find("_buffers"), prefix);
    visit(attributes.find("_modules"), prefix);
    // Before protocol 4 a set is a call of set() on a list.
    const Pickled& unsaved = attributes.find("_non_persistent_buffers_set");
    const Pickled& names = unsaved.kind == Kind::kCall ? (*unsaved.arguments)[0] : unsaved;
    if (!try_visit(names)) return;
    for (const Pickled* name : names.items) found.erase(prefix + name->text);
  }

  std::string file_;
  std::set<const Pickled*> path_;
  std::unordered_map<const Pickled*, std::int64_t> visits_;
};

}  // namespace

std::map<std::string, const Pickled*> find_tensors(const Pickled& root, const std::string& file) {
  Search search(file);
  search.visit(root, "");
  return std::move(search.found);
}

}  // namespace diecast
