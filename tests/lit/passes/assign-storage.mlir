// RUN: diecast-opt %s --attach-target --form-steps --assign-storage --split-input-file | FileCheck %s
!x = !nn.tensor<500, 8>

// A step-local value takes one tile of scratch, and the last result is written directly to the output.
// CHECK-LABEL: @within_a_step
// CHECK: %[[OUT:.*]] = plan.argument 1
// CHECK: nn.step
// CHECK-NEXT: %[[TILE:.*]] = plan.buffer "activation" : !nn.tensor<144, 8>
// CHECK-NEXT: %[[A:.*]] = nn.activation
// CHECK-NEXT: plan.assign %[[A]] in %[[TILE]] axes [0] holds_tile
// CHECK-NEXT: %[[B:.*]] = nn.add
// CHECK-NEXT: plan.assign %[[B]] in %[[OUT]]
func.func @within_a_step(%x: !x) -> !x {
  %a = nn.activation %x {kind = #nn.activation<relu>} : (!x) -> !x
  %b = nn.add %a, %x : (!x, !x) -> !x
  return %b : !x
}

// -----
!x = !nn.tensor<500, 8>

// An input is never written, so it is copied once. Each block then updates that copy in place.
// CHECK-LABEL: @in_a_repeat
// CHECK: %[[OUT:.*]] = plan.argument 1
// CHECK: %[[COPY:.*]] = nn.copy %arg0
// CHECK-NEXT: plan.assign %[[COPY]] in %[[OUT]]
// CHECK: nn.repeat
// CHECK: %[[NEXT:.*]] = nn.multiply
// CHECK-NEXT: plan.assign %[[NEXT]] in %[[OUT]]
// CHECK-NOT: nn.copy
func.func @in_a_repeat(%input: !x) -> !x {
  %result = nn.repeat %input from 0 times 3 : (!x) -> !x {
  ^bb0(%x: !x):
    %next = nn.multiply %x, %x : (!x, !x) -> !x
    nn.yield %next : !x
  }
  return %result : !x
}
