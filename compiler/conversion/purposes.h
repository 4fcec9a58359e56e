// Summarizes the purpose of a step from the purposes of its ops.
#pragma once

#include <map>
#include <set>

#include "compiler/conversion/grouping.h"

namespace diecast {

class PurposeBuilder {
 public:
  explicit PurposeBuilder(mlir::Operation* model);

  // "Column attention and feed-forward" for whole layers, and "Attention: output projection" for part of one.
  std::string of(const Step& step) const;

 private:
  std::map<std::string, std::set<std::string>> parts_;  // all parts of each layer
};

}  // namespace diecast
