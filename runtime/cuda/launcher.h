// The executor of generated code: a StepLauncher that also selects the kernels of large linears, and checks
// outputs.
#pragma once

#include <algorithm>

#include "gemm/cublaslt_gemm.h"
#include "gemm/large_linear.h"
#include "step_launcher.h"

namespace DIECAST_NAMESPACE::cuda {

template <int Width>
struct CheckFinite {
  Rows<Width, const float> rows;
  int* found;

  DIECAST_DEVICE void operator()(const Task& task) const {
    for_each_column<Width, 4>(task.rows.count, [&](int r, int column) {
      const Vec4<float> x = load_vec4<Width>(rows(task.rows)[r], column);
      if (make_vec4([&](int i) { return x.at[i] * 0; }).sum() != 0) write(found, 1);
    });
  }
};

// The epilogue of gemm(), from its optional bias and residual.
template <Activation kActivation, class... Residual>
Epilogue<kActivation, Absent, Residual...> make_epilogue(Residual... residual) {
  return {{}, residual...};
}
template <Activation kActivation, int Width, class T, class... Residual>
Epilogue<kActivation, Rows<Width, const T>, Residual...> make_epilogue(const Bias<Width, T>& bias,
                                                                       Residual... residual) {
  return {{bias.values, 1, 0}, residual...};
}

class KernelLauncher : public StepLauncher {
 public:
  using StepLauncher::StepLauncher;

  // out = activation(in · matrix + epilogue_terms...), with at most one Bias and then one residual, which may
  // alias `out`.
  template <Activation kActivation = Activation::kNone, class Out, class In, class Weights,
            class... EpilogueTerm>
  void gemm(Out out, In in, const Weights& matrix, const EpilogueTerm&... epilogue_terms) {
    enqueue_gemm(out, in, matrix.get_rows(), make_epilogue<kActivation>(epilogue_terms...));
  }

  // out = activation(in · matrix + bias) · gate. The bias is optional.
  template <Activation kActivation, class Out, class Gate, class In, class Weights, class... BiasVector>
  void gated_gemm(Out out, Gate gate, In in, const Weights& matrix, const BiasVector&... bias) {
    const auto bias_row = make_epilogue<kActivation>(bias...).bias;
    enqueue_gemm(
        out, in, matrix.get_rows(),
        Epilogue<kActivation, std::remove_const_t<decltype(bias_row)>, Absent, Gate>{bias_row, {}, gate});
  }

  // Enqueues a reset of `flag`, and returns its device address for a later step to set.
  int* clear_flag(int Flags::* flag) {
    if (!status_.ok()) return nullptr;
    resources_.launch_cache->sets_flags = true;
    int* const address = &(resources_.flags->*flag);
    status_ = checked(cudaMemsetAsync(address, 0, sizeof(int), stream_));
    return address;
  }

  // Scans `outputs` for infinity and NaN, which is how an f16 overflow shows. Workspace::wait() reports the
  // result.
  template <int... Width>
  void check_finite(Rows<Width>... outputs) {
    int* const found = clear_flag(&Flags::overflowed);
    (parallel_for({outputs.count, ceil_div(16 * kThreads, Width)},
                  CheckFinite<Width>{{outputs.data, outputs.count, outputs.stride}, found}),
     ...);
  }

 private:
  // cuBLASLt is faster in 16 bits, where it has wgmma kernels, so it takes every GEMM whose epilogue it has.
  // Its only activation here is the tanh GELU: its ReLU is not documented to propagate NaN, which is how an
  // overflow reaches the outputs. In f32 it uses no tensor cores, so it takes only what BlockGemm would run
  // slowly.
  template <int Outputs, class Out, class In, class Weights, Activation kActivation, class BiasRow,
            class Residual, class Gate>
  void enqueue_gemm(Rows<Outputs, Out> out, In in, Weights matrix,
                    Epilogue<kActivation, BiasRow, Residual, Gate> epilogue) {
    using T = Element<Weights>;
    static_assert(std::is_same_v<Element<In>, T> && (std::is_same_v<Out, T> || std::is_same_v<Out, float>));
    constexpr bool kIsAligned = In::kWidth % 8 == 0 && Outputs % 8 == 0;
    constexpr bool kAppliesGelu = kActivation == Activation::kGeluTanh && sizeof(T) == 2 && !kIsPresent<Gate>;
    constexpr bool kHasEpilogue = kActivation == Activation::kNone || kAppliesGelu;
    constexpr GemmTile kSmall{64, 64};
    if constexpr (kIsAligned && sizeof(T) == 2 && kHasEpilogue) {
      if (!try_cublaslt(out, in, matrix, epilogue, kAppliesGelu))
        enqueue_tiles<kSmall>(out, in, matrix, epilogue);
    } else if constexpr (sizeof(T) == 2) {
      enqueue_fastest_tiles<kSmall, GemmTile{64, 96}, get_largest_tile(2)>(out, in, matrix, epilogue);
    } else {
      const bool fills_device = kSmall.count_blocks(out.count, Outputs) >= resources_.multiprocessors;
      const bool prefers_cublaslt = !resources_.has_fast_tf32 || (kHasEpilogue && !fills_device);
      if (!kIsAligned || !prefers_cublaslt || !try_cublaslt(out, in, matrix, epilogue, false)) {
        enqueue_fastest_tiles<kSmall, get_largest_tile(4)>(out, in, matrix, epilogue);
      } else if constexpr (!kHasEpilogue) {
        using Remainder = Epilogue<kActivation, Absent, Absent, Gate>;
        parallel_for({out.count, ceil_div(16 * kThreads, Outputs)},
                     ApplyEpilogue<decltype(out), Remainder>{out, {{}, {}, epilogue.gate}});
      }
    }
  }

  // Applies the epilogue's bias and residual. Returns false if cuBLASLt has no algorithm.
  template <class Out, class In, class Weights, class Function>
  bool try_cublaslt(Out out, In in, Weights matrix, Function epilogue, bool applies_gelu) {
    const void* bias = nullptr;
    ColumnMajorView residual;
    if constexpr (kIsPresent<decltype(epilogue.bias)>) {
      static_assert(std::is_same_v<Element<decltype(epilogue.bias)>, Element<Out>>);
      bias = epilogue.bias.data;
    }
    if constexpr (kIsPresent<decltype(epilogue.residual)>) {
      static_assert(std::is_same_v<Element<decltype(epilogue.residual)>, Element<Out>>);
      residual = ColumnMajorView(epilogue.residual);
    }
    CublasLtGemm cublaslt_gemm(ColumnMajorView(matrix), ColumnMajorView(in), ColumnMajorView(out), bias,
                               residual, applies_gelu);
    bool is_supported = false;
    if (status_.ok()) status_ = cublaslt_gemm.enqueue(resources_, stream_, is_supported);
    return is_supported;
  }

  // The busiest SM determines the time. A tile costs its MMAs, and the shared memory traffic of its operands.
  // Shapes are in order of size, and any but the first must occupy nearly all SMs.
  template <GemmTile kShape, GemmTile... kOthers, class Out, class... Argument>
  void enqueue_fastest_tiles(Out out, Argument... arguments) {
    const auto get_cost = [&](GemmTile shape) {
      const std::int64_t waves =
          (shape.count_blocks(out.count, Out::kWidth) - 1) / std::max(resources_.multiprocessors, 1) + 1;
      return waves * (shape.rows * shape.columns + 64 * (shape.rows + shape.columns));
    };
    if constexpr (sizeof...(kOthers) > 0) {
      const auto is_faster = [&](GemmTile shape) {
        return get_cost(shape) <= get_cost(kShape) && 10 * shape.count_blocks(out.count, Out::kWidth) >=
                                                          std::int64_t{9} * resources_.multiprocessors;
      };
      if ((is_faster(kOthers) || ...)) return enqueue_fastest_tiles<kOthers...>(out, arguments...);
    }
    enqueue_tiles<kShape>(out, arguments...);
  }

  template <GemmTile kShape, class Out, class In, class Weights, class Function>
  void enqueue_tiles(Out out, In in, Weights matrix, Function epilogue) {
    constexpr std::size_t kTemporary = kShape.get_temporary(sizeof(Element<Weights>));
    parallel_for<LaunchConfig{.temporary = kTemporary, .threads = kGemmThreads}>(
        {out.count, kShape.rows, ceil_div(Out::kWidth, kShape.columns)},
        LargeLinear<kShape.rows, kShape.columns, Out, In, Weights, Function>{out, in, matrix, epilogue});
  }
};

}  // namespace DIECAST_NAMESPACE::cuda
