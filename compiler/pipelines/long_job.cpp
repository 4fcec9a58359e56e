#include "compiler/pipelines/long_job.h"

#include <llvm/Support/xxhash.h>

#include "compiler/pipelines/progress.h"
#include "compiler/support/printable.h"

namespace diecast {

namespace fs = std::filesystem;

namespace {

// A file that has changed since its result was kept runs again.
std::uint64_t get_key(const std::string& file, const std::string& identity) {
  std::error_code absent;
  return llvm::xxh3_64bits(fmt::format("{} {} {} {}", identity, fs::file_size(file, absent),
                                       fs::last_write_time(file, absent).time_since_epoch().count(),
                                       fs::absolute(file).string()));
}

}  // namespace

LongJob::LongJob(const fs::path& journal)
    : journal_(journal.empty() ? temporary_.emplace() / "journal" : journal) {}

void LongJob::run(std::vector<std::string>& files, const Work& work) {
  constexpr std::uint64_t kNone = 0;
  std::vector<std::uint64_t> keys;
  std::vector<std::size_t> waiting;
  for (const auto& [index, file] : llvm::enumerate(files)) {
    keys.push_back(get_key(file, work.identity));
    const std::optional<std::uint64_t> recorded = journal_.find(keys.back());
    const auto read_record = [&](std::span<char> into) { journal_.read(*recorded, into); };
    offsets_.push_back(recorded && (!work.is_intact || work.is_intact(file, read_record)) ? *recorded
                                                                                          : kNone);
    if (offsets_.back() == kNone) waiting.push_back(index);
  }
  std::size_t seen = files.size() - waiting.size();
  if (seen > 0) fmt::print(stderr, "diecast: resuming after {} of {} {}\n", seen, files.size(), work.plural);

  Progress progress;
  for (const auto group : std::views::chunk(waiting, work.group)) {
    progress.set(fmt::format("{} of {} {}", seen, files.size(), work.plural));
    const auto names = llvm::map_to_vector(group, [&](std::size_t index) { return files[index]; });
    for (const auto& [index, outcome] : llvm::zip_equal(group, work.run(names))) {
      if (outcome) {
        offsets_[index] = journal_.add(keys[index], *outcome);
      } else {
        progress.clear();
        fmt::print(stderr, "diecast: {}\n", to_printable(outcome.error()));
      }
    }
    if (std::fflush(stdout) != 0) throw std::system_error(errno, std::generic_category(), "standard output");
    seen += group.size();
  }

  for (auto [file, offset] : llvm::zip(files, offsets_)) {
    if (offset == kNone) file.clear();
  }
  std::erase(files, "");
  const std::size_t failed = std::erase(offsets_, kNone);
  if (files.empty()) reject("none of the {} gave a result, so nothing is written", work.plural);
  if (failed > 0)
    failures_ = fmt::format("skipped {} of {} {}, which are listed above", failed, seen, work.plural);
}

int LongJob::finish() {
  journal_.clear();
  if (!failures_.empty()) fmt::print(stderr, "diecast: {}\n", failures_);
  return failures_.empty() ? 0 : 1;
}

LongJob::Outcome catch_input_error(const std::string& file, llvm::function_ref<void()> compute) try {
  compute();
  return "";
} catch (const InputError& error) {
  // An error status of generated code does not name the file.
  const std::string message = error.what();
  return std::unexpected(message.starts_with(file) ? message : fmt::format("{}: {}", file, message));
} catch (const std::bad_alloc&) {
  return std::unexpected(file + ": out of memory; reduce its size, or run it separately with more memory");
}

}  // namespace diecast
