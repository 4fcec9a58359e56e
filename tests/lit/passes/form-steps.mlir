// RUN: diecast-opt %s --attach-target --form-steps --split-input-file --verify-diagnostics | FileCheck %s
!x = !nn.tensor<1, 20, 300, 8>
!context = !nn.tensor<1, 1, 300, 30>

// Attention along one axis cannot share a step with attention along another. Elementwise ops fuse with either.
// CHECK-LABEL: @two_axes
// CHECK: %[[ROWS:.*]] = nn.step {{.*}} rows 2 full_sequences
// CHECK-NEXT: nn.attention
// CHECK-NEXT: %[[CHUNKS:.*]] = nn.chunk_loop
// CHECK-NEXT: nn.activation
// CHECK: nn.yield %[[CHUNKS]]
// CHECK: nn.step {{.*}} rows 1 full_sequences
// CHECK-NEXT: nn.performer_context %[[ROWS]]
// CHECK-NEXT: nn.performer_read
func.func @two_axes(%x: !x) -> !x {
  %projection = nn.param @projection : !nn.tensor<3, 4>
  %a = nn.attention %x, %x, %x {axis = 2, heads = 2, scale = 0.5} : (!x, !x, !x) -> !x
  %b = nn.activation %a {kind = #nn.activation<relu>} : (!x) -> !x
  %context = nn.performer_context %b, %b, %projection {axis = 1, heads = 2, kind = #nn.features<relu>}
      : (!x, !x, !nn.tensor<3, 4>) -> !context
  %c = nn.performer_read %b, %context, %projection {axis = 1, heads = 2, kind = #nn.features<relu>}
      : (!x, !context, !nn.tensor<3, 4>) -> !x
  return %c : !x
}

// -----
!x = !nn.tensor<1, 5, 7, 8>
!scores = !nn.tensor<1, 5, 7, 1>
!pooled = !nn.tensor<1, 1, 7, 8>

// Ops that only the pool uses run in its online reduction. The add has a later use, so it runs before.
// CHECK-LABEL: @into_a_pool
// CHECK: nn.step
// CHECK-NEXT: nn.add
// CHECK: nn.online_reduction along 1
// CHECK-NEXT: nn.step
// CHECK-NEXT: nn.linear
// CHECK-NEXT: nn.softmax_pool
func.func @into_a_pool(%x: !x) -> (!x, !pooled) {
  %w = nn.param @w : !nn.tensor<1, 8>
  %sum = nn.add %x, %x : (!x, !x) -> !x
  %scores = nn.linear %sum by %w : (!x, !nn.tensor<1, 8>) -> !scores
  %pooled = nn.softmax_pool %sum, %scores {axis = 1} : (!x, !scores) -> !pooled
  return %sum, %pooled : !x, !pooled
}

// -----
func.func @not_hoisted() -> !nn.tensor<8> {
  // expected-error @+1 {{has no access pattern; run hoist-weights first}}
  %w = nn.weight "w" <bias> : !nn.tensor<8>
  return %w : !nn.tensor<8>
}
