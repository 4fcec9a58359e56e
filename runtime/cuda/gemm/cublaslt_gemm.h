// Large GEMMs through cuBLASLt. Descriptors are on the stack, so a run does not allocate.
#pragma once

#include <cstdint>
#include <type_traits>

#include "../workspace.h"

namespace DIECAST_NAMESPACE::cuda {

// Row-major Rows reinterpreted as cuBLASLt's column-major matrix.
struct ColumnMajorView {
  const void* data = nullptr;
  cudaDataType type = CUDA_R_32F;
  int width = 0, count = 0;
  std::int64_t stride = 0;

  ColumnMajorView() = default;

  template <int Width, class T>
  explicit ColumnMajorView(Rows<Width, T> rows)
      : data(rows.data),
        type(std::is_same_v<const T, const float>  ? CUDA_R_32F
             : std::is_same_v<const T, const Half> ? CUDA_R_16F
                                                   : CUDA_R_16BF),
        width(Width),
        count(rows.count),
        stride(rows.count == 1 ? Width : rows.stride) {}

  cublasStatus_t init_descriptor(cublasLtMatrixLayout_t layout) const {
    return cublasLtMatrixLayoutInit(layout, type, width, count, stride);
  }
};

// out = matrixᵀ·in + bias + residual, followed by the tanh GELU if `applies_gelu`. `bias` and `residual` are
// optional, and `out` may alias `residual`.
class CublasLtGemm {
 public:
  CublasLtGemm(ColumnMajorView matrix, ColumnMajorView in, ColumnMajorView out, const void* bias,
               ColumnMajorView residual, bool applies_gelu)
      : matrix_(matrix),
        in_(in),
        out_(out),
        residual_(residual.data ? residual : out),
        bias_(bias),
        epilogue_(applies_gelu ? (bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU)
                               : (bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT)),
        beta_(residual.data ? 1 : 0) {}

  // If cuBLASLt has no algorithm for this shape, enqueues nothing and leaves `is_supported` false.
  Status enqueue(const Resources& resources, cudaStream_t stream, bool& is_supported) {
    DIECAST_TRY(init_descriptor());
    const auto* algorithm = resources.launch_cache->algorithms.find(get_shape());
    if (!algorithm) {
      std::optional<cublasLtMatmulAlgo_t> best;
      DIECAST_TRY(choose_algorithm(resources, best));
      algorithm = resources.launch_cache->algorithms.add(get_shape(), best);
    }
    if (!algorithm->has_value()) return {};
    is_supported = true;
    const float alpha = 1;
    return checked(cublasLtMatmul(resources.library, &operation_, &alpha, matrix_.data, &a_, in_.data, &b_,
                                  &beta_, residual_.data, c(), const_cast<void*>(out_.data), &d_,
                                  &**algorithm, resources.library_memory, resources.library_bytes, stream));
  }

 private:
  bool is_in_place() const { return residual_.data == out_.data; }
  // An in-place GEMM must pass the same descriptor for C and D.
  cublasLtMatrixLayoutOpaque_t* c() { return is_in_place() ? &d_ : &c_; }

  GemmShape get_shape() const {
    return {in_.count, in_.width,  out_.width,  in_.type,
            out_.type, in_.stride, out_.stride, is_in_place() ? 0 : residual_.stride,
            epilogue_, beta_ != 0};
  }

  Status init_descriptor() {
    const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
      return cublasLtMatmulDescSetAttribute(&operation_, attribute, static_cast<const void*>(&value),
                                            sizeof(value));
    };
    DIECAST_TRY(cublasLtMatmulDescInit(&operation_, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    DIECAST_TRY(set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T));
    DIECAST_TRY(set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_));
    if (bias_) {
      DIECAST_TRY(set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias_));
    }
    DIECAST_TRY(matrix_.init_descriptor(&a_));
    DIECAST_TRY(in_.init_descriptor(&b_));
    DIECAST_TRY(residual_.init_descriptor(&c_));
    return checked(out_.init_descriptor(&d_));
  }

  Status choose_algorithm(const Resources& resources, std::optional<cublasLtMatmulAlgo_t>& algorithm) {
    cublasLtMatmulPreferenceOpaque_t preference;
    const auto set_preference = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      return cublasLtMatmulPreferenceSetAttribute(&preference, attribute, &value, sizeof(value));
    };
    DIECAST_TRY(cublasLtMatmulPreferenceInit(&preference));
    DIECAST_TRY(
        set_preference(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{resources.library_bytes}));
    // Split-K must reduce in the compute type, not in the output type.
    DIECAST_TRY(set_preference(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                               std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE}));
    for (const auto alignment :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      DIECAST_TRY(set_preference(alignment, std::uint32_t{16}));
    }

    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(resources.library, &operation_, &a_, &b_,
                                                                 c(), &d_, &preference, 1, &best, &found);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return {};
    if (found > 0) algorithm = best.algo;
    return checked(status);
  }

  ColumnMajorView matrix_, in_, out_, residual_;
  const void* bias_;
  cublasLtEpilogue_t epilogue_;
  float beta_;
  cublasLtMatmulDescOpaque_t operation_;
  cublasLtMatrixLayoutOpaque_t a_, b_, c_, d_;
};

}  // namespace DIECAST_NAMESPACE::cuda
