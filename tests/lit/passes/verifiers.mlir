// RUN: diecast-opt %s --split-input-file --verify-diagnostics

func.func @widths_differ(%x: !nn.tensor<5, 8>) {
  %w = nn.param @w : !nn.tensor<8, 7>
  // expected-error @+2 {{nn.linear expected a matrix as wide as its input; got [5, 8] and [8, 7]}}
  // expected-error @+1 {{failed to infer}}
  %y = nn.linear %x by %w : (!nn.tensor<5, 8>, !nn.tensor<8, 7>) -> !nn.tensor<5, 8>
  return
}

// -----
func.func @counts_differ(%a: !nn.tensor<rows max 5, 8>, %b: !nn.tensor<columns max 5, 8>) {
  // expected-error @+2 {{nn.add expected operands that broadcast; got [rows <= 5, 8] and [columns <= 5, 8]}}
  // expected-error @+1 {{failed to infer}}
  %y = nn.add %a, %b : (!nn.tensor<rows max 5, 8>, !nn.tensor<columns max 5, 8>) -> !nn.tensor<rows max 5, 8>
  return
}

// -----
func.func @outside_memory(%x: !nn.tensor<8>) {
  // expected-error @+1 {{has columns 4 + 8; its memory has 8}}
  %view = plan.view %x[] columns 4 + 8 : !nn.tensor<8>
  return
}

// -----
func.func @scaled_at_run_time(%x: !nn.tensor<5, 8>) {
  // expected-error @+1 {{its input depends only on weights}}
  %y = nn.scale %x {factor = 2.0} : (!nn.tensor<5, 8>) -> !nn.tensor<5, 8>
  return
}

// -----
func.func @matrix_at_run_time(%x: !nn.tensor<8, 8>) {
  // expected-error @+1 {{its matrix depends only on weights}}
  %y = nn.linear %x by %x : (!nn.tensor<8, 8>, !nn.tensor<8, 8>) -> !nn.tensor<8, 8>
  return
}

// -----
!x = !nn.tensor<5, 8>
func.func @needs_another_task(%x: !x) {
  nn.step "" over [5] rows 0 tile 2 max_partitions 1 temporary 0 {
    %y = nn.copy %x : (!x) -> !x
    %first = nn.slice %y {axis = 0, first = 0, count = 1} : (!x) -> !nn.tensor<1, 8>
    // expected-error @+1 {{reads tokens that other tasks of its step write}}
    %z = nn.add %y, %first : (!x, !nn.tensor<1, 8>) -> !x
    nn.yield
  }
  return
}

// -----
func.func @reshaped_at_run_time(%x: !nn.tensor<6, 8>) {
  // expected-error @+1 {{may only add or drop token axes of size 1}}
  %y = nn.reshape %x : (!nn.tensor<6, 8>) -> !nn.tensor<2, 3, 8>
  return
}

// -----
!x = !nn.tensor<5, 8>
func.func @yields_too_few(%a: !x) {
  // expected-error @+1 {{'nn.repeat' op yields}}
  %y:2 = nn.repeat %a, %a from 0 times 2 : (!x, !x) -> (!x, !x) {
  ^bb0(%first: !x, %second: !x):
    nn.yield %first : !x
  }
  return
}

// -----
!x = !nn.tensor<5, 8>
func.func @tiles_for_attention(%x: !x) {
  nn.step "" over [5] rows 0 tile 2 max_partitions 1 temporary 0 {
    // expected-error @+1 {{expected a step with `full_sequences`}}
    %y = nn.attention %x, %x, %x {axis = 0, heads = 2, scale = 0.5} : (!x, !x, !x) -> !x
    nn.yield
  }
  return
}

// -----
!row = !nn.tensor<8>
plan.program @kernel_widths [] -> [] {
  %x = plan.buffer "x" : !row
  plan.step "" sequences [] rows [] tile 0 max_partitions 1 temporary 0 attributes {flops = 0.0} {
  ^bb0(%rows: !plan.range):
    %all = plan.view %x[] columns 0 + 8 : !row
    %half = plan.view %x[] columns 0 + 4 : !row
    // expected-error @+1 {{out, query, key, value have the same width}}
    plan.attention out(%all) query(%all) key(%half) value(%all) {heads = 2, scale = 0.5}
  }
}

// -----
!row = !nn.tensor<8>
plan.program @kernel_outside_a_step [] -> [] {
  %x = plan.buffer "x" : !row
  %all = plan.view %x[] columns 0 + 8 : !row
  // expected-error @+1 {{must be within a step}}
  plan.copy out(%all) input(%all)
}
