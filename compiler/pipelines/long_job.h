// A job over many input files, which tolerates bad files and resumes after an interruption.
#pragma once

#include <expected>

#include "compiler/host/executable.h"
#include "compiler/io/journal.h"
#include "compiler/io/temporary_directory.h"

namespace diecast {

class LongJob {
 public:
  // The bytes of a file's result, or why it has none.
  using Outcome = std::expected<std::string, std::string>;

  // Reads the start of a file's record in the journal.
  using RecordReader = std::function<void(std::span<char> into)>;

  struct Work {
    const char* plural;     // of what the files are
    std::string identity;   // of everything that determines a result, except its file
    std::size_t group = 1;  // the files that run() takes at once
    std::function<std::vector<Outcome>(std::span<const std::string> files)> run;
    // If set: whether what run() wrote outside the journal still matches the file's record.
    std::function<bool(const std::string& file, const RecordReader& read_record)> is_intact = nullptr;
  };

  // Results are kept in `journal` until finish(), or in a temporary file if that is empty.
  explicit LongJob(const std::filesystem::path& journal);

  // Names on stderr each file that fails, and takes it out of `files`. Rejects if none is left.
  void run(std::vector<std::string>& files, const Work& work);

  // From the result of one of the files that are left.
  void read(std::size_t file, std::uint64_t offset, std::span<char> into) const {
    journal_.read(offsets_[file] + offset, into);
  }

  // Call once the results are written. Returns the exit status.
  int finish();

 private:
  std::optional<TemporaryDirectory> temporary_;
  Journal journal_;
  std::vector<std::uint64_t> offsets_;
  std::string failures_;  // formatted
};

// Calls compute(), which must not write results. Returns an empty result, or the error for `file`.
LongJob::Outcome catch_input_error(const std::string& file, llvm::function_ref<void()> compute);

}  // namespace diecast
