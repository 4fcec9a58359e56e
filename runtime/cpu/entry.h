// Building blocks of a generated model's entry points.
#pragma once

#include <algorithm>

#include "../entry.h"
#include "workspace.h"

namespace DIECAST_NAMESPACE {

template <class... Element>
Status check_arguments(const auto& weights, const auto& workspace, const Element*... tensors) {
  if (!weights.data()) return {Code::kBadWeights, "the weights are not loaded"};
  if (!workspace.fits())
    return {Code::kBadWorkspace, "the workspace is too small, or its memory could not be reserved"};
  if (!(tensors && ...)) return {Code::kBadArgument, "an input or an output is null"};
  if (((reinterpret_cast<std::uintptr_t>(tensors) % alignof(Element) != 0) || ...)) {
    return {Code::kBadArgument, "an input or an output is not aligned to the size of its elements"};
  }
  return {};
}

Status check_indices(const auto&... inputs) {
  for (const Indices& input : {inputs...}) {
    const auto is_outside = [&](std::int64_t index) { return index < 0 || index >= input.limit; };
    if (std::any_of(input.data, input.data + input.count, is_outside))
      return {Code::kBadArgument, input.message};
  }
  return {};
}

// The C interface's functions. kRun(weights, workspace, inputs, outputs, counts) unpacks the arrays.
template <class Weights, class Workspace, auto kRun, bool kHasCounts>
struct CFunctions {
  static diecast_model model(const char* name, const char* target, const char* precision,
                             std::span<const diecast_tensor> inputs, std::span<const diecast_tensor> outputs,
                             std::span<const diecast_count> counts) {
    diecast_model model =
        describe_model<Weights, Workspace>(name, target, precision, inputs, outputs, counts);
    model.workspace_bytes = Workspace::bytes;
    model.make_workspace = [](diecast_threads threads, void* memory, std::size_t bytes,
                              diecast_workspace** out) {
      auto* workspace = memory ? new (std::nothrow)
                                     Workspace({static_cast<std::byte*>(memory), bytes}, threads)
                               : new (std::nothrow) Workspace(threads);
      return make_handle(out, workspace, [](Workspace&) { return Status(); });
    };
    model.run = [](const diecast_weights* weights, diecast_workspace* workspace, const void* const* in,
                   float* const* out, const int* sizes) {
      if (!weights || !workspace || !in || !out || (kHasCounts && !sizes)) {
        return to_c({Code::kBadArgument, "an argument is null"});
      }
      return to_c(kRun(*reinterpret_cast<const Weights*>(weights), *reinterpret_cast<Workspace*>(workspace),
                       in, out, sizes));
    };
    return model;
  }
};

}  // namespace DIECAST_NAMESPACE
