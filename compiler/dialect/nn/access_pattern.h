// The tokens that an op reads to compute one result token. This determines which ops can be fused.
#pragma once

#include <optional>

#include "compiler/dialect/nn/types.h"

namespace diecast::nn {

// A *sequence* is the tokens along one axis. A kernel takes *rows*, which are part or all of a sequence, and
// may take them from all sequences *across* a second axis.
class AccessPattern {
 public:
  // What one result token depends on along an axis.
  enum class Extent {
    kElementwise,  // the same token only
    kHalo,         // adjacent tokens too
    kSum,          // a reduction over the sequence, which can be accumulated in chunks
    kFull,         // the full sequence at once
  };

  // An op that is elementwise over the tokens of this value. The other methods add dependencies.
  explicit AccessPattern(mlir::Value tokens);

  AccessPattern elementwise(int64_t axis) const { return with(axis, Extent::kElementwise); }
  AccessPattern halo(int64_t axis) const { return with(axis, Extent::kHalo); }
  AccessPattern sum(int64_t axis) const { return with(axis, Extent::kSum); }
  AccessPattern full_extent(int64_t axis) const { return with(axis, Extent::kFull); }
  AccessPattern rows_along(int64_t axis) const;
  AccessPattern rows_not_along(int64_t axis) const;
  AccessPattern full_rows(int64_t axis) const { return rows_along(axis).full_extent(axis); }
  // For an op that cannot be fused, such as one whose tokens differ from those of its operands.
  AccessPattern as_fusion_barrier() const;

  const Axes& domain() const { return domain_; }
  Extent along(int axis) const { return extents_[axis]; }
  // Empty if the kernel accepts rows along any axis.
  std::optional<int> rows() const { return rows_; }
  std::optional<int> across() const;

  // Whether one task needs the full extent of the axis.
  bool spans(int axis) const { return along(axis) == Extent::kSum || along(axis) == Extent::kFull; }
  bool spans_rows() const { return rows_ && spans(*rows_); }
  bool has_halo() const { return llvm::is_contained(extents_, Extent::kHalo); }
  bool is_fusion_barrier() const { return is_fusion_barrier_ || across().has_value(); }
  // Whether the op can be fused into any step over its tokens.
  bool is_local() const { return !rows_ && !has_halo() && !is_fusion_barrier(); }

 private:
  AccessPattern with(int64_t axis, Extent extent) const;

  Axes domain_;
  llvm::SmallVector<Extent> extents_;
  std::optional<int> rows_;
  bool is_fusion_barrier_ = false;
};

// Fails for a Computation whose access pattern no kernel can implement.
mlir::LogicalResult verify_access_pattern(mlir::Operation* op);

}  // namespace diecast::nn
