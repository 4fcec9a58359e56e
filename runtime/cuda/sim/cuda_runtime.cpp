// The simulator's memory, streams, graphs and launches.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "simulator.h"

struct CUgraph_st {
  std::vector<std::function<cudaError_t()>> nodes;
  int device = cuda_sim::current_device;
};
struct CUstream_st {
  int device = cuda_sim::current_device;
};
struct CUevent_st {
  int device = cuda_sim::current_device;
};

namespace cuda_sim {
namespace {

struct State {
  std::vector<Extent> allocations[kDevices];
  std::map<const void*, int> shared_allowed[kDevices];
  cudaStream_t captured = nullptr;
  cudaGraph_t capture = nullptr;
  cudaStreamCaptureMode mode = cudaStreamCaptureModeThreadLocal;
  LaunchCallback profiler = nullptr;
  void* profiler_context = nullptr;
};

// Never destroyed, since memory may be freed while the program exits.
State& state() {
  static State& instance = *new State;
  return instance;
}

}  // namespace

bool is_allocated(const void* address, std::size_t bytes, int on_device) {
  for (const Extent& extent : state().allocations[on_device]) {
    if (extent.holds(address, bytes)) return true;
  }
  return false;
}

cudaError_t enqueue(cudaStream_t stream, const std::function<cudaError_t()>& work) {
  if (stream && stream->device != current_device) return cudaErrorInvalidResourceHandle;
  if (!state().capture) return work();
  // Stricter than CUDA: work on any other stream would be missing from the graph.
  if (stream != state().captured) return cudaErrorStreamCaptureUnsupported;
  state().capture->nodes.push_back(work);
  return cudaSuccess;
}

cudaError_t allow_shared_memory(const void* kernel, int bytes) {
  ++counters.queries;
  if (bytes < 0 || bytes > device.shared_bytes) return cudaErrorInvalidValue;
  state().shared_allowed[current_device][kernel] = bytes;
  return cudaSuccess;
}

void finish_launch() {
  ++counters.launches;
  if (is_profiling) state().profiler(launch_counts, state().profiler_context);
}

// Register counts are unknown here, so the profiled device assumes 64 per thread. CUDA reserves 1 KiB of
// shared memory per block.
int count_resident_blocks(unsigned threads, std::size_t shared_bytes) {
  if (!is_profiling) return 1;
  return static_cast<int>(
      std::min<std::size_t>(1024 / threads, kProfiledSharedBytes / (shared_bytes + 1024)));
}

int query_architecture() {
  ++counters.queries;
  return device.architecture;
}

cudaError_t launch(const cudaLaunchConfig_t& config, const void* kernel,
                   const std::function<void()>& thread) {
  const unsigned blocks = config.gridDim.x, threads = config.blockDim.x;
  if (blocks == 0 || blocks > INT32_MAX || threads == 0 || threads > 1024 || threads % 32 != 0) {
    return cudaErrorInvalidConfiguration;
  }
  const int allowed = state().shared_allowed[current_device].try_emplace(kernel, 48 << 10).first->second;
  if (std::cmp_greater(config.dynamicSmemBytes, allowed)) return cudaErrorInvalidValue;
  const bool is_dependent =
      config.numAttrs > 0 && config.attrs->val.programmaticStreamSerializationAllowed != 0;
  if (is_dependent && device.architecture < 90) return cudaErrorInvalidValue;
  const std::size_t shared_bytes = config.dynamicSmemBytes;
  return enqueue(config.stream,
                 [=] { return run_grid(blocks, threads, shared_bytes, is_dependent, thread); });
}

}  // namespace cuda_sim

using cuda_sim::counters;
using cuda_sim::current_device;
using cuda_sim::state;

void cuda_sim_start_profiling(cuda_sim::LaunchCallback callback, void* context) {
  cuda_sim::device.multiprocessors = cuda_sim::kProfiledMultiprocessors;
  cuda_sim::is_profiling = true;
  state().profiler = callback;
  state().profiler_context = context;
}

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaSuccess: return "no error";
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorInvalidConfiguration: return "invalid launch configuration";
    case cudaErrorInvalidDevice: return "invalid device ordinal";
    case cudaErrorInvalidResourceHandle: return "a stream, an event or a graph belongs to another device";
    case cudaErrorIllegalAddress: return "a kernel accessed memory out of bounds";
    case cudaErrorMisalignedAddress: return "a kernel accessed a misaligned address";
    case cudaErrorLaunchFailure: return "threads diverged at a barrier or a warp-wide instruction";
    case cudaErrorStreamCaptureUnsupported: return "operation not permitted while a stream is being captured";
    default: return "invalid argument";
  }
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= cuda_sim::kDevices) return cudaErrorInvalidDevice;
  current_device = device;
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  ++counters.queries;
  *attributes = {cudaMemoryTypeUnregistered, -1};
  for (int device = 0; device < cuda_sim::kDevices; ++device) {
    if (cuda_sim::is_allocated(address, 1, device)) *attributes = {cudaMemoryTypeDevice, device};
  }
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  ++counters.queries;
  if (attribute == cudaDevAttrMultiProcessorCount) *value = cuda_sim::device.multiprocessors;
  if (attribute == cudaDevAttrComputeCapabilityMajor) *value = cuda_sim::device.architecture / 10;
  if (attribute == cudaDevAttrComputeCapabilityMinor) *value = cuda_sim::device.architecture % 10;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** start, std::size_t bytes) {
  if (state().capture && state().mode != cudaStreamCaptureModeRelaxed)
    return cudaErrorStreamCaptureUnsupported;
  // The padding keeps a small overrun from landing in the next allocation.
  if (bytes > PTRDIFF_MAX || posix_memalign(start, 256, bytes + 4096) != 0) return cudaErrorMemoryAllocation;
  std::memset(*start, 0xff, bytes);
  ++counters.allocations;
  state().allocations[current_device].push_back({reinterpret_cast<std::uintptr_t>(*start), bytes});
  return cudaSuccess;
}

cudaError_t cudaFree(void* start) {
  const auto is_it = [&](cuda_sim::Extent extent) {
    return extent.start == reinterpret_cast<std::uintptr_t>(start);
  };
  if (start && std::erase_if(state().allocations[current_device], is_it) == 0) return cudaErrorInvalidValue;
  std::free(start);
  return cudaSuccess;
}

cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  return cudaMemcpyAsync(to, from, bytes, kind, nullptr);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  if (bytes == 0) return cudaSuccess;
  const bool writes_device = kind != cudaMemcpyDeviceToHost && cuda_sim::is_allocated(to, bytes);
  const bool reads_device = kind != cudaMemcpyHostToDevice && cuda_sim::is_allocated(from, bytes);
  if (!writes_device && !reads_device) return cudaErrorInvalidValue;
  return cuda_sim::enqueue(stream, [=] {
    std::memcpy(to, from, bytes);
    return cudaSuccess;
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t stream) {
  if (!cuda_sim::is_allocated(to, bytes)) return cudaErrorInvalidValue;
  return cuda_sim::enqueue(stream, [=] {
    std::memset(to, value, bytes);
    return cudaSuccess;
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  *stream = new CUstream_st;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t) {
  ++counters.synchronizations;
  return state().capture ? cudaErrorStreamCaptureUnsupported : cudaSuccess;
}

// Work executes synchronously, so waiting for an event is a no-op.
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) {
  return state().capture ? cudaErrorStreamCaptureUnsupported : cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return event->device == (stream ? stream->device : current_device) ? cudaSuccess
                                                                     : cudaErrorInvalidResourceHandle;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  if (!stream || state().capture) return cudaErrorStreamCaptureUnsupported;
  state().captured = stream;
  state().mode = mode;
  state().capture = new CUgraph_st;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  if (!state().capture || stream != state().captured) return cudaErrorInvalidValue;
  *graph = std::exchange(state().capture, nullptr);
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long) {
  *executable = new CUgraph_st(*graph);
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  if (executable->device != current_device) return cudaErrorInvalidResourceHandle;
  ++counters.graph_launches;
  for (const auto& node : executable->nodes) {
    if (const cudaError_t error = cuda_sim::enqueue(stream, node); error != cudaSuccess) return error;
  }
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) { return cudaGraphDestroy(executable); }
