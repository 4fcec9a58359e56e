// The simulator's cuBLASLt: column-major D = activation(α·op(A)·B + β·C + bias). Checks the documented
// constraints.
#include <cublasLt.h>

#include <cmath>
#include <cstring>
#include <vector>

#include "simulator.h"

struct cublasLtContext {
  int device = cuda_sim::current_device;
};

namespace {

using Layout = cublasLtMatrixLayoutOpaque_t;
using Operation = cublasLtMatmulDescOpaque_t;

struct Matrix : Layout {
  const void* data;

  std::size_t element_bytes() const { return type == CUDA_R_32F ? 4 : 2; }
  std::size_t bytes() const { return ((columns - 1) * stride + rows) * element_bytes(); }
  std::uintptr_t start() const { return reinterpret_cast<std::uintptr_t>(data); }
  bool is_aligned(std::size_t to) const { return start() % to == 0 && stride * element_bytes() % to == 0; }
  bool overlaps(const Matrix& other) const {
    return start() < other.start() + other.bytes() && other.start() < start() + bytes();
  }

  float get(std::size_t row, std::size_t column) const {
    if (type == CUDA_R_32F) return static_cast<const float*>(data)[column * stride + row];
    const std::uint16_t bits = static_cast<const std::uint16_t*>(data)[column * stride + row];
    return type == CUDA_R_16F ? cuda_sim::from_f16(bits) : cuda_sim::from_bf16(bits);
  }

  void set(std::size_t row, std::size_t column, float value) const {
    void* const out = const_cast<void*>(data);
    if (type == CUDA_R_32F) {
      static_cast<float*>(out)[column * stride + row] = value;
    } else {
      static_cast<std::uint16_t*>(out)[column * stride + row] =
          type == CUDA_R_16F ? cuda_sim::to_f16(value) : cuda_sim::to_bf16(value);
    }
  }
};

template <class T>
cublasStatus_t assign(T& field, const void* value, std::size_t bytes) {
  if (bytes != sizeof(T)) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(static_cast<void*>(&field), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t check_shapes(cublasLtHandle_t handle, const Operation& operation, Layout a, Layout b, Layout c,
                            Layout d) {
  if (!handle || handle->device != cuda_sim::current_device) return CUBLAS_STATUS_NOT_INITIALIZED;
  for (const Layout& layout : {a, b, c, d}) {
    if (layout.rows == 0 || layout.columns == 0 || layout.stride < layout.rows)
      return CUBLAS_STATUS_INVALID_VALUE;
  }
  if (operation.transpose_a == CUBLAS_OP_T) std::swap(a.rows, a.columns);
  if (a.columns != b.rows || a.rows != d.rows || b.columns != d.columns || c.rows != d.rows ||
      c.columns != d.columns) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  const bool supported = a.type == b.type && c.type == d.type && (d.type == a.type || d.type == CUDA_R_32F);
  return supported && !cuda_sim::device.cublaslt_unsupported ? CUBLAS_STATUS_SUCCESS
                                                             : CUBLAS_STATUS_NOT_SUPPORTED;
}

// Uses 16 partial sums, so that the loop vectorizes.
float dot(const float* a, const float* b, std::size_t count) {
  float sums[16] = {}, total = 0;
  for (std::size_t k = 0; k < count; k += 16) {
    for (std::size_t i = 0; i < 16; ++i) sums[i] += a[k + i] * b[k + i];
  }
  for (const float sum : sums) total += sum;
  return total;
}

float activate(cublasLtEpilogue_t epilogue, float x) {
  if ((epilogue & CUBLASLT_EPILOGUE_GELU) == 0) return x;
  return 0.5f * x * (1 + std::tanh(0.797884561f * (x + 0.044715f * x * x * x)));
}

void multiply(Operation operation, float alpha, Matrix a, Matrix b, float beta, Matrix c, Matrix bias,
              Matrix d) {
  const bool transpose_a = operation.transpose_a == CUBLAS_OP_T;
  const std::size_t depth = (b.rows + 15) / 16 * 16;
  std::vector<float> lhs(depth), rhs(depth * b.columns);
  for (std::size_t n = 0; n < b.columns; ++n) {
    for (std::size_t k = 0; k < b.rows; ++k) rhs[n * depth + k] = b.get(k, n);
  }
  for (std::size_t m = 0; m < d.rows; ++m) {
    for (std::size_t k = 0; k < b.rows; ++k) lhs[k] = transpose_a ? a.get(k, m) : a.get(m, k);
    for (std::size_t n = 0; n < d.columns; ++n) {
      const float epilogue_term = (beta != 0 ? beta * c.get(m, n) : 0) + (bias.data ? bias.get(m, 0) : 0);
      d.set(m, n,
            activate(operation.epilogue, alpha * dot(lhs.data(), &rhs[n * depth], depth) + epilogue_term));
    }
  }
}

}  // namespace

const char* cublasLtGetStatusString(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_SUCCESS: return "success";
    case CUBLAS_STATUS_NOT_INITIALIZED: return "cuBLASLt was not initialized";
    case CUBLAS_STATUS_INVALID_VALUE: return "an invalid value was passed to cuBLASLt";
    case CUBLAS_STATUS_NOT_SUPPORTED: return "cuBLASLt does not support the requested GEMM";
    default: return "cuBLASLt failed on the device";
  }
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  *handle = new cublasLtContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutInit(cublasLtMatrixLayout_t layout, cudaDataType type, std::uint64_t rows,
                                        std::uint64_t columns, std::int64_t stride) {
  *layout = {type, rows, columns, static_cast<std::size_t>(stride)};
  return stride < 0 ? CUBLAS_STATUS_INVALID_VALUE : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescInit(cublasLtMatmulDesc_t operation, cublasComputeType_t,
                                      cudaDataType scale) {
  *operation = {CUBLAS_OP_N, CUBLASLT_EPILOGUE_DEFAULT, nullptr};
  return scale == CUDA_R_32F ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t attribute, const void* value,
                                              std::size_t bytes) {
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSA) return assign(operation->transpose_a, value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_EPILOGUE) return assign(operation->epilogue, value, bytes);
  return assign(operation->bias, value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceInit(cublasLtMatmulPreference_t preference) {
  *preference = {0, 7, {256, 256, 256, 256}};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, std::size_t bytes) {
  if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
    return assign(preference->workspace_bytes, value, bytes);
  if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
    return assign(preference->reduction_schemes, value, bytes);
  return assign(preference->alignments[attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES], value, bytes);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int requested_count,
                                              cublasLtMatmulHeuristicResult_t* results, int* found) {
  ++cuda_sim::counters.queries;
  if (requested_count < 1) return CUBLAS_STATUS_INVALID_VALUE;
  const cublasStatus_t status = check_shapes(handle, *operation, *a, *b, *c, *d);
  *found = status == CUBLAS_STATUS_SUCCESS ? 1 : 0;
  results->algo = *preference;
  return status;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              std::size_t workspace_bytes, cudaStream_t stream) {
  const cublasStatus_t status = check_shapes(handle, *operation, *a_layout, *b_layout, *c_layout, *d_layout);
  if (status != CUBLAS_STATUS_SUCCESS) return status;
  const Matrix matrices[4] = {{*a_layout, a}, {*b_layout, b}, {*c_layout, c}, {*d_layout, d}};
  const Matrix& out = matrices[3];
  for (int i = 0; i < 4; ++i) {
    if (!matrices[i].is_aligned(algorithm->alignments[i])) return CUBLAS_STATUS_NOT_SUPPORTED;
    if (!cuda_sim::is_allocated(matrices[i].data, matrices[i].bytes())) return CUBLAS_STATUS_EXECUTION_FAILED;
    // Only C may alias D, and only with the same address and descriptor.
    const bool is_d = i == 3 || (i == 2 && c == d && c_layout == d_layout);
    if (!is_d && matrices[i].overlaps(out)) return CUBLAS_STATUS_INVALID_VALUE;
  }
  const bool biased = (operation->epilogue & CUBLASLT_EPILOGUE_BIAS) != 0;
  const Matrix bias{{out.type, out.rows, 1, out.rows}, biased ? operation->bias : nullptr};
  if (biased && (bias.start() % 16 != 0 || !cuda_sim::is_allocated(bias.data, bias.bytes())))
    return CUBLAS_STATUS_INVALID_VALUE;
  if (workspace_bytes < algorithm->workspace_bytes ||
      reinterpret_cast<std::uintptr_t>(workspace) % 256 != 0 ||
      (workspace_bytes > 0 && !cuda_sim::is_allocated(workspace, workspace_bytes))) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  const float scales[2] = {*static_cast<const float*>(alpha), *static_cast<const float*>(beta)};
  const cudaError_t error = cuda_sim::enqueue(stream, [=, options = *operation] {
    if (!cuda_sim::is_profiling)
      multiply(options, scales[0], matrices[0], matrices[1], scales[1], matrices[2], bias, matrices[3]);
    const std::size_t loaded =
        matrices[0].bytes() + matrices[1].bytes() + (scales[1] != 0 ? matrices[2].bytes() : 0);
    cuda_sim::launch_counts = {.global_load_bytes = static_cast<double>(loaded),
                               .global_store_bytes = static_cast<double>(matrices[3].bytes())};
    cuda_sim::finish_launch();
    return cudaSuccess;
  });
  return error == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
