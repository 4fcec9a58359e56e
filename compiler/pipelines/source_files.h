// The files that a run reads, which none of its outputs may overwrite.
#pragma once

#include <llvm/Support/FileSystem/UniqueID.h>

#include <set>
#include <span>

#include "compiler/pipelines/options.h"

namespace diecast {

class SourceFiles {
 public:
  // `input_files` are read in addition to those that the options name.
  SourceFiles(const Options& options, const std::filesystem::path& checkpoint,
              std::span<const std::string> input_files);

  // Throws an InputError if `output` is one of them, under any name.
  void reject_as_output(const std::filesystem::path& output) const;

 private:
  std::set<llvm::sys::fs::UniqueID> file_ids_;
};

}  // namespace diecast
