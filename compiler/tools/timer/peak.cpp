#include "compiler/tools/timer/peak.h"

#include "runtime/cpu/targets.h"

#define HWY_TARGET_INCLUDE "compiler/tools/timer/peak.cpp"
#include <hwy/foreach_target.h>

#include "runtime/cpu/kernels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace diecast::HWY_NAMESPACE {

// Returns the number of operations executed.
template <class Math>
double spin(Operand type) {
  constexpr int kRounds = 1'000'000, kSums = kRegisters - 6;  // none may spill
  volatile float opaque = 1;
  Tile<kSums, 1, Math> tile;
  tile.each([&](int, int, Vec& sum) { sum = splat(opaque); });
  const Vec operand = splat(opaque);
  const std::conditional_t<Math::kForm == Form::kLanes, Lane<0>, Vec> row{operand};
  tile.run_k_loop(kRounds, [&](int, int) { return row; }, [&](int, int) { return operand; });
  tile.each([&](int, int, Vec sum) { opaque = hn::GetLane(sum); });
  const int k_groups = Math::kForm == Form::kSquares ? 2 : 1;
  return 2.0 * kRounds * kSums * kLanes * k_groups * get_k_group_size(type);
}

template <Operand Type>
double spin_on_type() {
  double operations = 0;
  with_arithmetic<Type>([&]<class Math>(Math) { operations = spin<Math>(Type); });
  return operations;
}

double spin_on(std::string_view precision) {
  if (precision == "bf16") return spin_on_type<Operand::kBf16>();
  if (precision == "int16") return spin_on_type<Operand::kInt16>();
  return precision == "int8" ? spin_on_type<Operand::kInt8>() : spin_on_type<Operand::kF32>();
}

}  // namespace diecast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace diecast {

HWY_EXPORT(spin_on);

double measure_peak_gflops(std::string_view precision, int threads) {
  double best = 0;
  for (int attempt = 0; attempt < 10; ++attempt) {
    double operations = 0;
    const double start = omp_get_wtime();
#pragma omp parallel num_threads(threads) reduction(+ : operations)
    operations += HWY_DYNAMIC_DISPATCH(spin_on)(precision);
    best = std::max(best, operations / (omp_get_wtime() - start) / 1e9);
  }
  return best;
}

}  // namespace diecast
#endif
