// RUN: diecast-opt %s --hoist-weights | FileCheck %s
!x = !nn.tensor<5, 8>
!w = !nn.tensor<8, 8>

// CHECK: nn.initializer @blocks.dense from 1 times 3
// CHECK-NEXT: nn.weight "w.{}"
// CHECK-NEXT: nn.scale
// CHECK: func.func @model
// CHECK-NOT: nn.weight
// CHECK: %[[W:.*]] = nn.param @blocks.dense
// CHECK-NEXT: nn.linear %{{.*}} by %[[W]]
func.func @model(%input: !x) -> !x {
  %result = nn.repeat %input from 1 times 3 : (!x) -> !x {
  ^bb0(%x: !x):
    %w = nn.weight "w.{}" <matrix> : !w
    %half = nn.scale %w {factor = 0.5} : (!w) -> !w loc("dense")
    %y = nn.linear %x by %half : (!x, !w) -> !x
    nn.yield %y : !x
  } loc("blocks")
  return %result : !x
}
