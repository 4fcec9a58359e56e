// Runs single passes on textual IR, for the lit tests.
#include <mlir/Tools/mlir-opt/MlirOptMain.h>

#include "compiler/backends/pipeline.h"

int main(int argc, char** argv) {
  diecast::register_passes();
  mlir::DialectRegistry registry = diecast::make_registry();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Diecast's passes\n", registry));
}
