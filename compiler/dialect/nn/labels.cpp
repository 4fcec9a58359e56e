#include "compiler/dialect/nn/labels.h"

#include <llvm/ADT/StringExtras.h>
#include <mlir/IR/Builders.h>

namespace diecast::nn {

using namespace mlir;

namespace {

// A location is NameLoc(label, WithPurpose([layer, part], source location)), where each wrapper is optional.
using WithPurpose = FusedLocWith<ArrayAttr>;

Location strip_label(Location location) {
  const auto named = dyn_cast<NameLoc>(location);
  return named ? named.getChildLoc() : location;
}

}  // namespace

std::string get_label(Operation* op) {
  const auto named = dyn_cast<NameLoc>(op->getLoc());
  return (named ? named.getName().getValue() : op->getName().stripDialect()).str();
}

Location with_label(Location location, const Twine& label) {
  return NameLoc::get(StringAttr::get(location.getContext(), label), strip_label(location));
}

std::string get_common_words(StringRef a, StringRef b) {
  SmallVector<StringRef> words;
  for (const StringRef word : llvm::split(a, '_')) {
    if (llvm::is_contained(llvm::split(b, '_'), word)) words.push_back(word);
  }
  return llvm::join(words, "_");
}

Purpose get_purpose(Operation* op) {
  const auto fused = dyn_cast<WithPurpose>(strip_label(op->getLoc()));
  if (!fused) return {op->getName().stripDialect().str(), ""};
  const auto phrases = llvm::to_vector(fused.getMetadata().getAsValueRange<StringAttr>());
  return {phrases.front().str(), phrases.back().str()};
}

Location with_purpose(Location location, const Purpose& purpose) {
  Location source_location = strip_label(location);
  if (const auto fused = dyn_cast<WithPurpose>(source_location))
    source_location = fused.getLocations().front();
  Builder builder(location.getContext());
  const Location changed =
      builder.getFusedLoc(source_location, builder.getStrArrayAttr({purpose.layer, purpose.part}));
  const auto named = dyn_cast<NameLoc>(location);
  return named ? NameLoc::get(named.getName(), changed) : changed;
}

Location make_part_location(Operation* op, const Twine& label, const Twine& part) {
  return with_label(with_purpose(op->getLoc(), {get_purpose(op).layer, part.str()}), label);
}

std::string join_phrases(ArrayRef<std::string> phrases) {
  if (phrases.size() < 2) return llvm::join(phrases, "");
  return llvm::join(phrases.drop_back(), ", ") + " and " + phrases.back();
}

}  // namespace diecast::nn
