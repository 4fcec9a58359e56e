// RUN: diecast-opt %s --attach-target='backend=cuda precision=f16' --isolate-gemms --convert-operands | FileCheck %s
!x = !nn.tensor<3, 5, 256>
!w = !nn.tensor<256, 256>
!v = !nn.tensor<256>

// The GEMM keeps its bias and its residual. The input of the second is not in f16 yet.
// CHECK-LABEL: @model
// CHECK: %[[BIAS:.*]] = nn.param @bias
// CHECK-NEXT: %[[NORMED:.*]] = nn.normalize %arg0
// CHECK-NEXT: %[[GEMM:.*]] = nn.gemm %[[NORMED]] by %0 bias %[[BIAS]] residual %arg0 :
// CHECK-NEXT: %[[SUM:.*]] = nn.add %[[GEMM]], %arg2
// CHECK-NEXT: nn.activation %[[SUM]] {kind = #nn.activation<gelu>}
// CHECK-NEXT: %[[COPY:.*]] = nn.copy %arg0 :
// CHECK-NEXT: nn.gemm %[[COPY]] by %0 :
// A small matrix stays fusible. A large one is isolated at any width.
// CHECK-NEXT: nn.linear %arg0 by %1 :
// CHECK-NEXT: nn.copy
// CHECK-NEXT: nn.gemm {{.*}} by %2 :
// An activation and a gate stay in the epilogue.
// CHECK-NEXT: nn.copy
// CHECK-NEXT: nn.gemm {{.*}} by %0 gate %arg0 {activation = #nn.activation<silu>}
// CHECK-NEXT: return
func.func @model(%x: !x, %v: !v, %positions: !nn.tensor<1, 5, 256>)
    -> (!x, !x, !nn.tensor<3, 5, 64>, !nn.tensor<3, 5, 999>, !x) {
  %w = nn.param @w : !w
  %small = nn.param @small : !nn.tensor<64, 256>
  %odd = nn.param @odd : !nn.tensor<999, 256>
  %bias = nn.param @bias : !v
  %a = nn.linear %x norm_scale %v norm_bias %v by %w plus %bias, %positions, %x
      {activation = #nn.activation<gelu>, norm = #nn.norm<layer>, epsilon = 1.0e-5}
      : (!x, !w, !v, !nn.tensor<1, 5, 256>, !x, !v, !v) -> !x
  %b = nn.linear %x by %w : (!x, !w) -> !x
  %c = nn.linear %x by %small : (!x, !nn.tensor<64, 256>) -> !nn.tensor<3, 5, 64>
  %d = nn.linear %x by %odd : (!x, !nn.tensor<999, 256>) -> !nn.tensor<3, 5, 999>
  %e = nn.linear %x by %w {activation = #nn.activation<silu>} : (!x, !w) -> !x
  %gated = nn.multiply %e, %x : (!x, !x) -> !x
  return %a, %b, %c, %d, %gated : !x, !x, !nn.tensor<3, 5, 64>, !nn.tensor<3, 5, 999>, !x
}
