#include "compiler/backends/targets.h"

#include "compiler/backends/cpu/cpu.h"
#include "compiler/backends/cuda/cuda.h"

namespace diecast {

const Targets& get_targets() {
  static const Targets targets = [] {
    Targets all;
    add_cpu_targets(all);
    add_cuda_targets(all);
    return all;
  }();
  return targets;
}

const Target* find_target(std::string_view name, std::string_view precision) {
  for (const auto& target : get_targets()) {
    if (target->name == name && target->precision == precision) return target.get();
  }
  return nullptr;
}

}  // namespace diecast
