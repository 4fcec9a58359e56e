// Runs a model on host or device tensors at any address. They are copied through persistent staging buffers,
// so the launches depend only on the weights and counts, and a cached CUDA graph can replay them.
#pragma once

#include <vector>

#include "../c_api.h"
#include "graph.h"
#include "workspace.h"

namespace DIECAST_NAMESPACE::cuda {

// The arguments of one run, in the form of the C API.
struct Arguments {
  const void* const* inputs;
  float* const* outputs;
  const int* counts;
};

class Replayer {
 public:
  // The workspace's device must be current. enqueue(arguments, stream) enqueues a run with those `weights`.
  template <class Enqueue>
  Status run(const diecast_model& model, const void* weights, Arguments arguments, cudaStream_t stream,
             Enqueue enqueue) {
    DIECAST_TRY(wait_for_previous_run(stream));
    buffers_.resize(model.input_count + model.output_count);
    std::vector<const void*> inputs;
    for (int i = 0; i < model.input_count; ++i) {
      const std::size_t bytes = get_bytes(model.inputs[i], arguments.counts);
      DIECAST_TRY(reserve(buffers_[i], bytes));
      DIECAST_TRY(
          cudaMemcpyAsync(buffers_[i].memory.data(), arguments.inputs[i], bytes, cudaMemcpyDefault, stream));
      inputs.push_back(buffers_[i].memory.data());
    }
    std::vector<float*> outputs;
    for (int i = 0; i < model.output_count; ++i) {
      Buffer& buffer = buffers_[model.input_count + i];
      DIECAST_TRY(reserve(buffer, get_bytes(model.outputs[i], arguments.counts)));
      outputs.push_back(static_cast<float*>(buffer.memory.data()));
    }

    const Key key{weights, {arguments.counts, arguments.counts + model.count_count}};
    const Arguments staged{inputs.data(), outputs.data(), arguments.counts};
    DIECAST_TRY(launch(key, stream, [&](cudaStream_t on) { return enqueue(staged, on); }));

    for (int i = 0; i < model.output_count; ++i) {
      const std::size_t bytes = get_bytes(model.outputs[i], arguments.counts);
      DIECAST_TRY(cudaMemcpyAsync(arguments.outputs[i], outputs[i], bytes, cudaMemcpyDefault, stream));
    }
    return checked(cudaEventRecord(finished_.get(), stream));
  }

 private:
  struct Buffer {
    DeviceMemory memory;
    std::size_t bytes = 0;
  };
  using Key = std::pair<const void*, std::vector<int>>;

  static std::size_t get_bytes(const diecast_tensor& tensor, const int* counts) {
    std::size_t bytes = tensor.dtype[0] == 'I' ? sizeof(std::int64_t) : sizeof(float);
    for (int axis = 0; axis < tensor.rank; ++axis)
      bytes *= tensor.count[axis] < 0 ? tensor.shape[axis] : counts[tensor.count[axis]];
    return bytes;
  }

  // The previous run may still be in flight on another stream.
  Status wait_for_previous_run(cudaStream_t stream) {
    if (finished_) return checked(cudaStreamWaitEvent(stream, finished_.get(), 0));
    cudaEvent_t event = nullptr;
    DIECAST_TRY(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    finished_.reset(event);
    return {};
  }

  Status reserve(Buffer& buffer, std::size_t bytes) {
    if (bytes <= buffer.bytes) return {};
    graphs_.clear();
    DIECAST_TRY(buffer.memory.allocate(bytes));
    buffer.bytes = bytes;
    return {};
  }

  // A capture costs more than a run, so a key is captured on its second use.
  template <class Enqueue>
  Status launch(const Key& key, cudaStream_t stream, Enqueue enqueue) {
    Graph* const graph = graphs_.find(key);
    if (!graph) {
      graphs_.add(key, Graph());
      return enqueue(stream);
    }
    if (graph->is_empty()) {
      DIECAST_TRY(graph->capture(enqueue));
    }
    return graph->launch(stream);
  }

  std::vector<Buffer> buffers_;
  FifoCache<Key, Graph> graphs_{64};
  Owned<cudaEvent_t> finished_{nullptr, cudaEventDestroy};
};

}  // namespace DIECAST_NAMESPACE::cuda
