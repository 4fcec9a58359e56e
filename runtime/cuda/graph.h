// A CUDA graph of one run, with fixed buffers and counts.
#ifndef DIECAST_CUDA_GRAPH_H
#define DIECAST_CUDA_GRAPH_H

#include <memory>
#include <type_traits>

#include "errors.h"

namespace DIECAST_NAMESPACE::cuda {

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cudaError_t (*)(Handle)>;

class Graph {
 public:
  // Captures the work of enqueue(stream) without executing it. The workspace's device must be current. On
  // failure the graph is unchanged.
  template <class Enqueue>
  Status capture(Enqueue enqueue) {
    cudaStream_t stream = nullptr;
    DIECAST_TRY(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    const Owned<cudaStream_t> stream_owner(stream, cudaStreamDestroy);
    DIECAST_TRY(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    const Status enqueued = enqueue(stream);
    cudaGraph_t graph = nullptr;
    const cudaError_t ended = cudaStreamEndCapture(stream, &graph);
    const Owned<cudaGraph_t> graph_owner(graph, cudaGraphDestroy);
    DIECAST_TRY(enqueued);
    DIECAST_TRY(ended);
    cudaGraphExec_t executable = nullptr;
    DIECAST_TRY(cudaGraphInstantiateWithFlags(&executable, graph, 0));
    executable_.reset(executable);
    return {};
  }

  bool is_empty() const { return !executable_; }

  Status launch(cudaStream_t stream) const {
    if (is_empty()) return {Code::kBadArgument, "the graph is empty; call capture() before launch()"};
    return checked(cudaGraphLaunch(executable_.get(), stream));
  }

 private:
  Owned<cudaGraphExec_t> executable_{nullptr, cudaGraphExecDestroy};
};

}  // namespace DIECAST_NAMESPACE::cuda

#endif
