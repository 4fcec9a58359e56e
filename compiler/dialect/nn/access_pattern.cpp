#include "compiler/dialect/nn/access_pattern.h"

#include "compiler/dialect/nn/nn.h"

namespace diecast::nn {

AccessPattern::AccessPattern(mlir::Value tokens)
    : domain_(get_type(tokens).tokens()), extents_(domain_.size(), Extent::kElementwise) {}

AccessPattern AccessPattern::with(int64_t axis, Extent extent) const {
  AccessPattern changed = *this;
  changed.extents_[axis] = extent;
  return changed;
}

AccessPattern AccessPattern::rows_along(int64_t axis) const {
  AccessPattern changed = *this;
  changed.rows_ = static_cast<int>(axis);
  return changed;
}

AccessPattern AccessPattern::rows_not_along(int64_t axis) const {
  const int64_t last = std::ssize(domain_) - 1;
  for (int64_t other = last; other >= 0; --other) {
    if (other != axis && !domain_[other].is_unit()) return rows_along(other);
  }
  return rows_along(axis == last ? last - 1 : last);
}

AccessPattern AccessPattern::as_fusion_barrier() const {
  AccessPattern changed = *this;
  changed.is_fusion_barrier_ = true;
  return changed;
}

std::optional<int> AccessPattern::across() const {
  for (int axis = 0; axis < std::ssize(domain_); ++axis) {
    if (axis != rows_ && spans(axis)) return axis;
  }
  return std::nullopt;
}

mlir::LogicalResult verify_access_pattern(mlir::Operation* op) {
  const AccessPattern pattern = mlir::cast<Computation>(op).get_access_pattern();
  const std::optional<int> across = pattern.across();
  if (!across || !pattern.elementwise(*across).across()) return mlir::success();
  return op->emitOpError("spans more than one axis besides its row axis");
}

}  // namespace diecast::nn
