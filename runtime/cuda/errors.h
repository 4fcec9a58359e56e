// Converts CUDA and cuBLASLt error codes to Status.
#ifndef DIECAST_CUDA_ERRORS_H
#define DIECAST_CUDA_ERRORS_H

#include <cublasLt.h>
#include <cuda_runtime.h>

#include "../status.h"

namespace DIECAST_NAMESPACE::cuda {

inline Status checked(Status status) { return status; }

inline Status checked(cudaError_t error) {
  if (error == cudaSuccess) return {};
  const bool absent = error == cudaErrorNoDevice || error == cudaErrorInsufficientDriver;
  return {absent ? Code::kNoDevice : Code::kDeviceError, cudaGetErrorString(error)};
}

inline Status checked(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return {};
  return {Code::kDeviceError, cublasLtGetStatusString(status)};
}

}  // namespace DIECAST_NAMESPACE::cuda

// Returns the Status from the enclosing function if the argument is an error.
#define DIECAST_TRY(...) \
  if (const Status failure = checked(__VA_ARGS__); !failure.ok()) return failure

#endif
