// RUN: diecast-opt %s --fold-scales | FileCheck %s
!x = !nn.tensor<5, 8>
!w = !nn.tensor<8, 8>
!v = !nn.tensor<8>

// CHECK-LABEL: @after_a_linear
// CHECK-DAG: %[[COLUMN:.*]] = nn.reshape %[[GAIN:[0-9]+]] : {{.*}} -> !nn.tensor<8, 1>
// CHECK-DAG: %[[MATRIX:.*]] = nn.multiply %{{.*}}, %[[COLUMN]]
// CHECK-DAG: %[[BIAS:.*]] = nn.multiply %{{.*}}, %[[GAIN]] :
// CHECK: %[[Y:.*]] = nn.linear %arg0 by %[[MATRIX]] plus %[[BIAS]]
// CHECK-NEXT: return %[[Y]]
func.func @after_a_linear(%x: !x) -> !x {
  %w = nn.weight "w" <matrix> : !w
  %b = nn.weight "b" <bias> : !v
  %y = nn.linear %x by %w plus %b : (!x, !w, !v) -> !x
  %g = nn.weight "g" <scale> : !v
  %z = nn.multiply %y, %g : (!x, !v) -> !x
  return %z : !x
}

// A scale before a matrix attenuates outlier channels, and is not folded.
// CHECK-LABEL: @before_a_linear
// CHECK: nn.multiply %arg0
func.func @before_a_linear(%x: !x) -> !x {
  %g = nn.weight "g" <scale> : !v
  %y = nn.multiply %x, %g : (!x, !v) -> !x
  %w = nn.weight "w" <matrix> : !w
  %z = nn.linear %y by %w : (!x, !w) -> !x
  return %z : !x
}

// CHECK-LABEL: @also_used_unscaled
// CHECK: %[[Y:.*]] = nn.linear
// CHECK: nn.multiply %[[Y]]
func.func @also_used_unscaled(%x: !x) -> (!x, !x) {
  %w = nn.weight "w" <matrix> : !w
  %y = nn.linear %x by %w : (!x, !w) -> !x
  %g = nn.weight "g" <scale> : !v
  %z = nn.multiply %y, %g : (!x, !v) -> !x
  return %y, %z : !x, !x
}
