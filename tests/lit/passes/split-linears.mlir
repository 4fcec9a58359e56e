// RUN: diecast-opt %s --split-linears | FileCheck %s
!pairs = !nn.tensor<2, 5, 5, 8>
!of_i = !nn.tensor<2, 5, 1, 16>
!small = !nn.tensor<2, 1, 5, 3>
!joined = !nn.tensor<2, 5, 5, 27>
!matrix = !nn.tensor<8, 27>

// The larger operand that depends only on i gets a separate GEMM, and the smaller one does not.
// CHECK: %[[SHARED:.*]] = nn.linear %arg1 {{.*}} -> !nn.tensor<2, 5, 1, 8>
// CHECK: %[[REST:.*]] = nn.concat %arg0, %arg2
// CHECK: %[[OWN:.*]] = nn.linear %[[REST]]
// CHECK: nn.add %[[OWN]], %[[SHARED]]
func.func @pairs(%pairs: !pairs, %of_i: !of_i, %small: !small) -> !pairs {
  %joined = nn.concat %pairs, %of_i, %small {axis = 3} : (!pairs, !of_i, !small) -> !joined
  %matrix = nn.weight "w" <matrix> : !matrix
  %y = nn.linear %joined by %matrix : (!joined, !matrix) -> !pairs
  return %y : !pairs
}
