#include "compiler/weights/packer.h"

#include <llvm/Support/xxhash.h>

#include "compiler/support/input_error.h"
#include "compiler/support/parallel.h"
#include "runtime/checksum.h"

namespace diecast {

namespace {

// Increment this when the byte layout changes without a change to the runtime types.
constexpr int kPackingVersion = 2;
constexpr std::size_t kMaxBytes = std::size_t{64} << 30;

std::string format_metadata(uint64_t fingerprint, uint64_t sum) {
  return fmt::format("{}{:016x}{}{:016x}\"}}", kFingerprintField, fingerprint, kChecksumField, sum);
}

// A hash of an initializer's computation. Weight names and storage layouts are excluded: those differ between
// libraries, and source that was generated without a checkpoint must fit all of them.
std::string get_arithmetic(nn::InitializerOp initializer) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  for (mlir::Operation& op : initializer.getBody()->without_terminator()) {
    if (mlir::isa<nn::Rearrangement>(op)) continue;
    stream << op.getName() << op.getAttrDictionary();
    for (const mlir::Value operand : op.getOperands())
      stream << fmt::format("[{}]", fmt::join(DynamicDims().resolve(nn::get_type(operand)), ","));
  }
  return text;
}

// Projections and position tables are laid out for one shape of patch and one grid of them.
std::string get_patch_geometry(mlir::ModuleOp model) {
  std::string text;
  model.walk([&](nn::PatchesOp patches) {
    const Dims image = DynamicDims().resolve(patches.getImage().getType());
    text +=
        fmt::format(" {}x{} patches of {}x{}", image[1] / patches.getChannels() / patches.getPatchHeight(),
                    image[2] / patches.getPatchWidth(), patches.getPatchHeight(), patches.getPatchWidth());
  });
  return text;
}

}  // namespace

Packer::Packer(mlir::ModuleOp model, mlir::ModuleOp plan, Formats formats) {
  llvm::StringMap<plan::ParamOp> uses;
  plan.walk([&](plan::ParamOp param) { uses[param.getInitializer()] = param; });
  std::string identity = fmt::format("{} {}{}", kPackingVersion, nn::get_entry(model).getName().str(),
                                     get_patch_geometry(model));
  for (nn::InitializerOp initializer : plan.getOps<nn::InitializerOp>()) {
    plan::ParamOp use = uses.lookup(initializer.getName());
    if (!use) continue;
    const bool repeats = initializer.getCount().has_value();
    const auto [group_name, member] =
        repeats ? initializer.getName().split('.') : std::pair(llvm::StringRef(), initializer.getName());
    auto group =
        llvm::find_if(groups_, [&](const ParamGroup& other) { return repeats && other.name == group_name; });
    if (group == groups_.end()) {
      group = groups_.insert(
          group,
          {group_name.str(), initializer.getFirst().value_or(0), initializer.getCount().value_or(1), {}});
    }
    const Param& param = group->params.emplace_back(member.str(), initializer, formats(use));
    identity += fmt::format("{} of revision {} from block {}: {}", param.format.type, param.format.revision,
                            group->first_block, get_arithmetic(initializer));
  }

  layout_.data_bytes =
      for_each_tensor([&](const std::string& name, const Param& param, int64_t, std::size_t offset) {
        const std::size_t bytes = param.format.bytes;
        if (offset + bytes > kMaxBytes)
          reject("the packed weights would exceed the limit of 64 GiB; lower the model's widths or depth");
        tensor_entries_ += fmt::format(R"(,"{}":{{"dtype":"U8","shape":[{}],"data_offsets":[{},{}]}})", name,
                                       bytes, offset, offset + bytes);
      });
  tensor_entries_ += '}';
  layout_.fingerprint = llvm::xxh3_64bits(identity + tensor_entries_);
  layout_.header_bytes =
      llvm::alignTo(8 + format_metadata(0, 0).size() + tensor_entries_.size(), kCheckedFrom);
}

std::size_t Packer::for_each_tensor(
    const std::function<void(const std::string&, const Param&, int64_t, std::size_t)>& visit) const {
  std::size_t offset = 0;
  for (const ParamGroup& group : groups_) {
    for (int64_t block = 0; block < group.blocks; ++block) {
      for (const Param& param : group.params) {
        visit(group.name.empty() ? param.name : fmt::format("{}.{}.{}", group.name, block, param.name), param,
              group.first_block + block, offset);
        offset += param.format.bytes;
      }
    }
  }
  return offset;
}

Mapping Packer::pack(const WeightSource& weights) const {
  Mapping mapping(layout_.header_bytes + layout_.data_bytes);
  const std::span<std::byte> file = mapping.bytes();
  if (file.empty()) throw std::bad_alloc();
  ::madvise(file.data(), file.size(), MADV_HUGEPAGE);

  std::vector<std::function<void()>> jobs;
  for_each_tensor([&](const std::string&, const Param& param, int64_t block, std::size_t offset) {
    // MLIR numbers a block's ops when it is first asked for their order, which threads must not race to do.
    nn::InitializerOp(param.initializer).getBody()->recomputeOpOrder();
    jobs.emplace_back([&, block, offset] {
      param.format.pack(evaluate_initializer(param.initializer, weights, block),
                        file.subspan(layout_.header_bytes + offset));
    });
  });
  // Each thread holds a matrix in float64, so the thread count is limited to keep peak memory near the file's
  // size.
  for_each_in_parallel(jobs.size(), [&](std::size_t i) { jobs[i](); }, 4);

  const auto write_header = [&](uint64_t sum) {
    const uint64_t json_bytes = layout_.header_bytes - 8;
    std::memcpy(file.data(), &json_bytes, 8);
    fmt::format_to(reinterpret_cast<char*>(&file[8]), "{:{}}",
                   format_metadata(layout_.fingerprint, sum) + tensor_entries_, json_bytes);
  };
  write_header(0);
  write_header(checksum(file.subspan(kCheckedFrom)));
  return mapping;
}

}  // namespace diecast
