// Makes a plan's weights file.
#pragma once

#include "compiler/reference/interpreter.h"
#include "compiler/weights/formats.h"
#include "runtime/weights.h"

namespace diecast {

// A member of the generated `Packed` struct, or of the struct for one block of a repeat.
struct Param {
  std::string name;
  nn::InitializerOp initializer;
  Format format;
};

// A parameter outside any repeat is a group by itself, without a name.
struct ParamGroup {
  std::string name;
  int64_t first_block, blocks;
  std::vector<Param> params;
};

class Packer {
 public:
  // `model` is the frontend's output, and `plan` is the pipeline's.
  Packer(mlir::ModuleOp model, mlir::ModuleOp plan, Formats formats);

  // In the order of the file.
  const std::vector<ParamGroup>& groups() const { return groups_; }
  const Layout& layout() const { return layout_; }

  // The file's total size.
  Mapping pack(const WeightSource& weights) const;

 private:
  // Calls visit(name, param, block, offset) for each tensor of the file, and returns their size.
  std::size_t for_each_tensor(
      const std::function<void(const std::string&, const Param&, int64_t, std::size_t)>& visit) const;

  std::vector<ParamGroup> groups_;
  std::string tensor_entries_;  // the part of the JSON header after the metadata
  Layout layout_{};
};

}  // namespace diecast
