// RUN: diecast-opt %s --push-slices --split-input-file | FileCheck %s
!x = !nn.tensor<2, 5, 8>
!one = !nn.tensor<2, 1, 8>
!w = !nn.tensor<8, 8>

// The last block is peeled, and only its keys and values still have all tokens.
// CHECK-LABEL: @into_the_last_block
// CHECK: %[[X:.*]] = nn.repeat %arg0 from 0 times 2
// CHECK: nn.yield
// CHECK: nn.weight "q.2"
// CHECK: %[[Q:.*]] = nn.linear {{.*}} -> !nn.tensor<2, 1, 8>
// CHECK: nn.attention %[[Q]], %[[X]], %[[X]] {{.*}} -> !nn.tensor<2, 1, 8>
// CHECK: %[[SUM:.*]] = nn.add {{.*}} -> !nn.tensor<2, 1, 8>
// CHECK-NEXT: return %[[SUM]]
func.func @into_the_last_block(%input: !x) -> !one {
  %all = nn.repeat %input from 0 times 3 : (!x) -> !x {
  ^bb0(%x: !x):
    %w = nn.weight "q.{}" <matrix> : !w
    %q = nn.linear %x by %w : (!x, !w) -> !x
    %mixed = nn.attention %q, %x, %x {axis = 1, heads = 2, scale = 0.5} : (!x, !x, !x) -> !x
    %sum = nn.add %x, %mixed : (!x, !x) -> !x
    nn.yield %sum : !x
  }
  %first = nn.slice %all {axis = 1, first = 0, count = 1} : (!x) -> !one
  return %first : !one
}

// -----
!x = !nn.tensor<2, 5, 8>
!one = !nn.tensor<2, 1, 8>

// CHECK-LABEL: @not_past_other_users
// CHECK-NEXT: nn.activation %arg0
// CHECK-NEXT: nn.slice
func.func @not_past_other_users(%x: !x) -> (!x, !one) {
  %y = nn.activation %x {kind = #nn.activation<relu>} : (!x) -> !x
  %first = nn.slice %y {axis = 1, first = 0, count = 1} : (!x) -> !one
  return %y, %first : !x, !one
}
