// The fusion analysis: groups ops into loops, parallel steps, and chunk loops within steps. It does not
// modify the IR.
#pragma once

#include <list>
#include <variant>

#include "compiler/conversion/kernel_library.h"

namespace diecast {

using Computations = llvm::SmallVector<nn::Computation>;

// Ops that see the same rows: the task's full sequence or, if `chunked`, one chunk of it at a time.
struct ChunkLoop {
  Computations ops;
  bool chunked = false;
};

// nn.step documents the members.
struct Step {
  Computations ops;
  nn::Axes domain;
  std::optional<int> rows{};
  std::optional<int> across{};
  bool flat = false;
  bool full_sequences = false;
  bool is_fusion_barrier =
      false;  // no other op may be fused, since several tasks may partition the same rows
  int64_t tile = 0;
  std::vector<ChunkLoop> chunk_loops{};
};

struct Loop;
using Schedule = std::list<std::variant<Step, Loop>>;

// A loop over the blocks of a repeat, or over the pooled axis of a softmax pool.
struct Loop {
  mlir::Operation* op;
  Schedule body;
};

Schedule group(mlir::Block& block, const KernelLibrary& kernels);

// Builds a step for an elementwise op that was inserted among the steps of its block.
Step build_step(nn::Computation op, const KernelLibrary& kernels);

}  // namespace diecast
