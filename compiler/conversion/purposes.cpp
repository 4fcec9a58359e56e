#include "compiler/conversion/purposes.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/StringExtras.h>

#include "compiler/dialect/nn/labels.h"

namespace diecast {

PurposeBuilder::PurposeBuilder(mlir::Operation* model) {
  model->walk([&](nn::Computation op) {
    const nn::Purpose purpose = nn::get_purpose(op);
    parts_[purpose.layer].insert(purpose.part);
  });
}

std::string PurposeBuilder::of(const Step& step) const {
  llvm::MapVector<std::string, std::vector<std::string>, std::map<std::string, unsigned>> parts_in_step;
  for (const nn::Computation op : step.ops) {
    const nn::Purpose purpose = nn::get_purpose(op);
    std::vector<std::string>& parts = parts_in_step[purpose.layer];
    if (!llvm::is_contained(parts, purpose.part)) parts.push_back(purpose.part);
  }

  std::vector<std::string> phrases;
  bool has_colon = false;
  for (auto& [layer, parts] : parts_in_step) {
    const bool is_complete = parts.size() == parts_.at(layer).size();
    std::erase(parts, "");
    const bool names_parts = !is_complete && !parts.empty();
    phrases.push_back(names_parts ? layer + ": " + llvm::join(parts, ", ") : layer);
    has_colon |= names_parts;
  }
  std::string sentence = has_colon ? llvm::join(phrases, "; then ") : nn::join_phrases(phrases);
  sentence[0] = llvm::toUpper(sentence[0]);
  return sentence;
}

}  // namespace diecast
