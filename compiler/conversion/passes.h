// The passes from nn to plan, documented in Passes.td.
#pragma once

#include <mlir/Pass/Pass.h>

#include "compiler/conversion/kernel_library.h"
#include "compiler/dialect/plan/plan.h"

namespace diecast {

#define GEN_PASS_DECL
#include "ConversionPasses.h.inc"

}  // namespace diecast
