// RUN: diecast-opt %s --merge-projections | FileCheck %s
// RUN: diecast-opt %s --merge-projections=late-queries | FileCheck %s --check-prefix=LATE
!x = !nn.tensor<2, 5, 8>
!w = !nn.tensor<8, 8>
!p = !nn.tensor<3, 4>
!context = !nn.tensor<2, 1, 30>

// CHECK: %[[ALL:.*]] = nn.linear %arg0 {{.*}} -> !nn.tensor<2, 5, 24>
// CHECK-NEXT: %[[K:.*]] = nn.slice %[[ALL]] {{.*}} first = 0
// CHECK-NEXT: %[[V:.*]] = nn.slice %[[ALL]] {{.*}} first = 8
// CHECK-NEXT: %[[Q:.*]] = nn.slice %[[ALL]] {{.*}} first = 16
// CHECK: nn.performer_context %[[K]], %[[V]]
// CHECK: nn.performer_read %[[Q]]
// CHECK: nn.linear %arg0 {{.*}} -> !nn.tensor<2, 5, 8>

// LATE: nn.linear %arg0 {{.*}} -> !nn.tensor<2, 5, 16>
// LATE: nn.performer_context
// LATE: %[[Q:.*]] = nn.linear %arg0
// LATE-NEXT: nn.performer_read %[[Q]]
func.func @performer(%x: !x) -> (!x, !x) {
  %p = nn.weight "p" <orthogonal> : !p
  %wk = nn.weight "k" <matrix> : !w
  %k = nn.linear %x by %wk : (!x, !w) -> !x
  %wv = nn.weight "v" <matrix> : !w
  %v = nn.linear %x by %wv : (!x, !w) -> !x
  %context = nn.performer_context %k, %v, %p {axis = 1, heads = 2, kind = #nn.features<relu>} : (!x, !x, !p) -> !context
  %wq = nn.weight "q" <matrix> : !w
  %q = nn.linear %x by %wq : (!x, !w) -> !x
  %mixed = nn.performer_read %q, %context, %p {axis = 1, heads = 2, kind = #nn.features<relu>} : (!x, !context, !p) -> !x
  %other = nn.linear %x by %wq : (!x, !w) -> !x
  return %mixed, %other : !x, !x
}
