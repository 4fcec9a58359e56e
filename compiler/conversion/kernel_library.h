// The properties of a back end's kernels that the conversion passes query.
#pragma once

#include "compiler/dialect/plan/plan.h"

namespace diecast {

// How a GPU launches a step that consists of one op.
struct LaunchShape {
  int64_t threads = 0;          // per block; 0 is the runtime's default
  int64_t warp_rows = 0;        // the queries per warp in attention; 0 is the runtime's default
  int64_t phases = 1;           // launches of the same kernel, each of which reads the results of the last
  int64_t workspace_bytes = 0;  // global memory that the tasks of one sequence share
  int64_t temporary = 0;        // shared memory that the kernel can use, but does not need
};

// The defaults suit a kernel that iterates over its rows without scratch.
struct KernelRequirements {
  int64_t max_partitions = 1;  // the maximum number of partitions of one sequence's work
  std::size_t temporary = 0;   // the kernel's private scratch, in bytes
  LaunchShape launch_shape{};
};

class KernelLibrary {
 public:
  virtual ~KernelLibrary() = default;

  // The maximum number of rows that the ops of a step should process at once.
  virtual int64_t tile(llvm::ArrayRef<nn::Computation> ops) const = 0;
  // For that row count.
  virtual KernelRequirements get_requirements(nn::Computation op, int64_t rows) const = 0;

  // The element types of packed GEMM operands.
  virtual mlir::Type get_matrix_element(nn::Computation gemm) const = 0;
  virtual mlir::Type get_projection_element(nn::TensorType projection, nn::FeaturesAttr kind) const = 0;
  // The role of the projection's matrix, which selects its packed format.
  virtual plan::Role get_outer_product_role(nn::OuterProductOp op) const {
    return op.getSymmetric() ? plan::Role::symmetric_matrix : plan::Role::matrix;
  }
  // Possible only for attention that is neither tied nor masked.
  virtual bool attends_in_int16(nn::AttentionOp) const { return false; }

  // A value's type in memory, which may be padded or have smaller elements than in nn.
  virtual nn::TensorType get_stored_type(mlir::Value value) const = 0;
  // The row stride of a scratch buffer, in elements.
  virtual int64_t get_scratch_pitch(int64_t width) const { return width; }

 protected:
  // The runtimes index with int.
  static int get_size(mlir::Value value, int64_t axis) {
    return static_cast<int>(nn::get_type(value).size(axis));
  }
  static int get_width(mlir::Value value) { return static_cast<int>(nn::get_type(value).width()); }
};

// The back ends attach this to the plan dialect, so that a pass needs nothing but its input IR.
class KernelRegistry : public mlir::DialectInterface::Base<KernelRegistry> {
 public:
  explicit KernelRegistry(mlir::Dialect* dialect) : Base(dialect) {}
  // Null if no back end has the architecture and the precision.
  virtual const KernelLibrary* find_kernels(plan::TargetAttr target) const = 0;
};

// The kernel library of the module's plan.target. Emits an error and returns null if there is none.
const KernelLibrary* get_kernels(mlir::ModuleOp module);

}  // namespace diecast
