// RUN: diecast-opt %s --fuse-linears | FileCheck %s
!x = !nn.tensor<5, 8>
!w = !nn.tensor<8, 8>
!v = !nn.tensor<8>

// CHECK-LABEL: @feed_forward
// CHECK: %[[HIDDEN:.*]] = nn.linear %arg0 norm_scale %arg1 norm_bias %arg1 by %0 plus %arg1 {activation = #nn.activation<gelu>
// CHECK-NEXT: %[[SUM:.*]] = nn.linear %[[HIDDEN]] by %0 plus %arg0 :
// CHECK-NEXT: return %[[SUM]]
func.func @feed_forward(%x: !x, %v: !v) -> !x {
  %w = nn.param @w : !w
  %normed = nn.normalize %x, %v, %v {kind = #nn.norm<layer>, epsilon = 1.0e-5} : (!x, !v, !v) -> !x
  %up = nn.linear %normed by %w plus %v : (!x, !w, !v) -> !x
  %hidden = nn.activation %up {kind = #nn.activation<gelu>} : (!x) -> !x
  %down = nn.linear %hidden by %w : (!x, !w) -> !x
  %sum = nn.add %x, %down : (!x, !x) -> !x
  return %sum : !x
}

// The epilogue adds before it activates.
// CHECK-LABEL: @sum_after_activation
// CHECK: nn.linear %arg0 by %0 {activation
// CHECK-NEXT: nn.add
func.func @sum_after_activation(%x: !x) -> !x {
  %w = nn.param @w : !w
  %y = nn.linear %x by %w : (!x, !w) -> !x
  %z = nn.activation %y {kind = #nn.activation<relu>} : (!x) -> !x
  %sum = nn.add %x, %z : (!x, !x) -> !x
  return %sum : !x
}
