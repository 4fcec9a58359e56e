// An op's label and purpose, for the names and comments of generated code. Both wrap the op's source
// location, so they survive the passes and never affect its result.
#pragma once

#include <mlir/IR/Operation.h>

#include <string>

namespace diecast::nn {

// The name of its result: "row_qkv".
std::string get_label(mlir::Operation* op);
mlir::Location with_label(mlir::Location location, const llvm::Twine& label);
// "last_row_sum" and "last_column_sum" give "last_sum".
std::string get_common_words(llvm::StringRef a, llvm::StringRef b);

struct Purpose {
  std::string layer;  // "row attention"
  std::string part;   // "output projection", or empty
};
Purpose get_purpose(mlir::Operation* op);
mlir::Location with_purpose(mlir::Location location, const Purpose& purpose);

// The op's location, for another part of the same layer.
mlir::Location make_part_location(mlir::Operation* op, const llvm::Twine& label, const llvm::Twine& part);

// "a, b and c"
std::string join_phrases(llvm::ArrayRef<std::string> phrases);

}  // namespace diecast::nn
