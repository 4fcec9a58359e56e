// Argument checks and the C API of a generated model.
#pragma once

#include <algorithm>

#include "../entry.h"
#include "replay.h"

namespace DIECAST_NAMESPACE::cuda {

inline Status check_tensor(const void* tensor, const Resources& resources) {
  if (!tensor) return {Code::kBadArgument, "an input or output pointer is null"};
  if (reinterpret_cast<std::uintptr_t>(tensor) % 16 != 0)
    return {Code::kBadArgument, "an input or output pointer is misaligned; expected 16-byte alignment"};
  if (resources.launch_cache->tensors.find(tensor)) return {};
  DIECAST_TRY(
      check_memory(tensor, resources.device,
                   {Code::kBadArgument, "an input or output pointer is not on the workspace's device"}));
  resources.launch_cache->tensors.add(tensor, true);
  return {};
}

template <class Weights, class Workspace, class... Element>
Status check_arguments(const Weights& weights, const Workspace& workspace, const Element*... tensors) {
  if (!weights.data()) return {Code::kBadWeights, "the weights are not loaded; call load() or view() first"};
  DIECAST_TRY(workspace.status());
  if (weights.device() != workspace.resources().device)
    return {Code::kBadArgument,
            "the weights and the workspace are on different devices; create both on the same device"};
  for (const void* const tensor : std::initializer_list<const void*>{tensors...}) {
    DIECAST_TRY(check_tensor(tensor, workspace.resources()));
  }
  return {};
}

// Implements the C API. kRun(weights, workspace, inputs, outputs, counts, stream) unpacks the arrays.
template <class Weights, class Workspace, auto kRun, bool kHasCounts>
class CFunctions {
 public:
  static diecast_model model(const char* name, const char* target, const char* precision,
                             std::span<const diecast_tensor> inputs, std::span<const diecast_tensor> outputs,
                             std::span<const diecast_count> counts) {
    model_ = describe_model<Weights, Handle>(name, target, precision, inputs, outputs, counts);
    model_.workspace_bytes = [](int) { return Workspace::bytes(); };
    model_.make_workspace = [](diecast_threads, void* memory, std::size_t bytes, diecast_workspace** out) {
      auto* handle = new (std::nothrow) Handle{memory ? Workspace(memory, bytes) : Workspace(), {}};
      return make_handle(out, handle, [](Handle& created) { return created.workspace.status(); });
    };
    model_.run = [](const diecast_weights* weights, diecast_workspace* workspace, const void* const* in,
                    float* const* out, const int* sizes) {
      return call_from_c<run>(weights, workspace, in, out, sizes, nullptr);
    };
    model_.enqueue = call_from_c<enqueue>;
    model_.replay = call_from_c<replay>;
    model_.wait = [](diecast_workspace* workspace, void* stream) {
      const auto* const handle = reinterpret_cast<Handle*>(workspace);
      return to_c(handle ? handle->workspace.wait(static_cast<cudaStream_t>(stream)) : kNullArgument);
    };
    model_.current_device = [](int* device) { return to_c(checked(cudaGetDevice(device))); };
    return model_;
  }

 private:
  struct Handle {
    Workspace workspace;
    Replayer replayer;
  };
  static constexpr Status kNullArgument{Code::kBadArgument,
                                        "weights, workspace, inputs, outputs or counts is null"};

  template <Status (*kCall)(const Weights&, Handle&, Arguments, cudaStream_t)>
  static diecast_status call_from_c(const diecast_weights* weights, diecast_workspace* workspace,
                                    const void* const* in, float* const* out, const int* sizes,
                                    void* stream) {
    if (!weights || !workspace || !in || !out || (kHasCounts && !sizes)) return to_c(kNullArgument);
    return to_c(kCall(*reinterpret_cast<const Weights*>(weights), *reinterpret_cast<Handle*>(workspace),
                      {in, out, sizes}, static_cast<cudaStream_t>(stream)));
  }

  static Status enqueue(const Weights& weights, Handle& handle, Arguments arguments, cudaStream_t stream) {
    return kRun(weights, handle.workspace, arguments.inputs, arguments.outputs, arguments.counts, stream);
  }

  static Status enqueue_replay(const Weights& weights, Handle& handle, Arguments arguments,
                               cudaStream_t stream) {
    for (int i = 0; i < model_.count_count; ++i) {
      // An out-of-range count must not size a copy. enqueue() rejects it without reading any tensor.
      if (arguments.counts[i] < 1 || arguments.counts[i] > model_.counts[i].bound)
        return enqueue(weights, handle, arguments, stream);
    }
    const auto is_null = [](const void* tensor) { return tensor == nullptr; };
    if (std::any_of(arguments.inputs, arguments.inputs + model_.input_count, is_null)) return kNullArgument;
    if (std::any_of(arguments.outputs, arguments.outputs + model_.output_count, is_null))
      return kNullArgument;

    const DeviceGuard guard(handle.workspace.resources().device);
    DIECAST_TRY(guard.status());
    const auto enqueue_on = [&](Arguments staged, cudaStream_t launch_stream) {
      return enqueue(weights, handle, staged, launch_stream);
    };
    return handle.replayer.run(model_, weights.data(), arguments, stream, enqueue_on);
  }

  static Status replay(const Weights& weights, Handle& handle, Arguments arguments, cudaStream_t stream) {
    DIECAST_TRY(enqueue_replay(weights, handle, arguments, stream));
    return handle.workspace.resources().launch_cache->sets_flags ? handle.workspace.wait(stream) : Status();
  }

  static Status run(const Weights& weights, Handle& handle, Arguments arguments, cudaStream_t stream) {
    DIECAST_TRY(enqueue_replay(weights, handle, arguments, stream));
    return handle.workspace.wait(stream);
  }

  static inline diecast_model model_;  // written once, before any call
};

}  // namespace DIECAST_NAMESPACE::cuda
