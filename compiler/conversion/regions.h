// Moves grouped ops into the regions of nn.step, nn.chunk_loop and nn.online_reduction.
#pragma once

#include "compiler/conversion/grouping.h"

namespace diecast {

// Clones each view per use, so that a view can move together with its user.
void unshare_views(mlir::Operation* root);

// Moves the op, preceded by the views that only it uses, to the end of `block`.
void move_with_views(mlir::Operation* op, mlir::Block& block);

// Each creates a group at the insertion point. Its results are the values that are used outside it.
nn::StepOp make_step(mlir::OpBuilder& builder, const Step& step, llvm::StringRef purpose,
                     const KernelLibrary& kernels);
nn::OnlineReductionOp make_online_reduction(mlir::OpBuilder& builder, nn::OnlineReducible reduction,
                                            mlir::Region& body);

}  // namespace diecast
