// RUN: diecast-opt %s --plan-memory | FileCheck %s
// RUN: diecast-opt %s --plan-memory=guard=64 | FileCheck %s --check-prefix=GUARDED
!row = !nn.tensor<16>

// c reuses the memory of b, which is dead by then. a is read in every iteration, so its memory is not reused.
// CHECK: scratch_bytes = 192 : i64, shared_bytes = 128 : i64
// CHECK: plan.buffer "a" at 0
// CHECK: plan.buffer "b" at 64
// CHECK: plan.buffer "c" at 64
// CHECK: plan.buffer "scratch" at 128

// GUARDED: plan.buffer "a" at 64
// GUARDED: plan.buffer "b" at 192
// GUARDED: plan.buffer "c" at 320
plan.program @model [] -> [] {
  %a = plan.buffer "a" : !row
  plan.loop "" <3> {
  ^bb0(%round: index):
    %b = plan.buffer "b" : !row
    plan.step "" sequences [] rows [] tile 0 max_partitions 1 temporary 0 attributes {flops = 0.0} {
    ^bb0(%rows: !plan.range):
      %from = plan.view %a[] columns 0 + 16 : !row
      %to = plan.view %b[] columns 0 + 16 : !row
      plan.copy out(%to) input(%from)
    }
    %c = plan.buffer "c" : !row
    plan.step "" sequences [] rows [] tile 0 max_partitions 1 temporary 100 attributes {flops = 0.0} {
    ^bb0(%rows: !plan.range):
      %s = plan.buffer "scratch" : !row
      %from = plan.view %s[] columns 0 + 16 : !row
      %to = plan.view %c[] columns 0 + 16 : !row
      plan.copy out(%to) input(%from)
    }
  }
}
