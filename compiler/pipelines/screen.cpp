#include "compiler/pipelines/screen.h"

#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/xxhash.h>

#include <set>

#include "compiler/host/executable.h"
#include "compiler/io/file_names.h"
#include "compiler/io/files.h"
#include "compiler/io/tensors/results.h"
#include "compiler/pipelines/alignment_input.h"
#include "compiler/pipelines/contacts.h"
#include "compiler/pipelines/job.h"
#include "compiler/pipelines/long_job.h"
#include "compiler/pipelines/source_files.h"
#include "compiler/pipelines/summary.h"
#include "compiler/support/printable.h"

namespace diecast {

namespace fs = std::filesystem;

namespace {

// Hidden files hold macOS's attributes.
bool is_visible_alignment(const fs::path& path) {
  return !get_alignment_name(path).empty() && !path.filename().native().starts_with('.') &&
         !is_existing_directory(path);
}

// ColabFold keeps the unaligned query in NAME.fasta beside NAME.a3m, so such a FASTA file is skipped.
std::vector<fs::path> list_alignments(const fs::path& directory) {
  std::error_code error;
  const std::set<fs::path> entries(fs::directory_iterator(directory, error), {});
  if (error) reject("{}: cannot be listed ({}): check its permissions", directory.string(), error.message());
  std::set<std::string> a3m_names;
  for (const fs::path& path : entries) {
    if (!has_fasta_extension(path)) a3m_names.insert(get_alignment_name(path));
  }
  std::vector<fs::path> alignments;
  std::vector<std::string> skipped;
  for (const fs::path& path : entries) {
    if (is_visible_alignment(path) &&
        !(has_fasta_extension(path) && a3m_names.contains(get_alignment_name(path)))) {
      alignments.push_back(path);
    } else {
      skipped.push_back(path);
    }
  }
  if (alignments.empty())
    reject("{}: this directory has no .a3m, .a2m or .fasta file; leave it out", directory.string());
  if (!skipped.empty()) {
    fmt::print(stderr, "diecast: {}: {} alignments; left out {} that are hidden or are not alignments: {}\n",
               to_printable(directory), alignments.size(), skipped.size(), format_truncated_list(skipped));
  }
  return alignments;
}

// Sorted by result name.
std::vector<std::string> list_input_files(const Options& options) {
  std::map<std::string, std::string> files;
  for (const fs::path& input : options.inputs) {
    for (const fs::path& path : is_existing_directory(input) ? list_alignments(input) : std::vector{input}) {
      if (get_alignment_name(path).empty())
        reject("{}: a screen takes .a3m, .a2m and .fasta files, gzipped or not; leave this one out",
               path.string());
      const auto [known, is_new] = files.try_emplace(get_alignment_name(path), path);
      if (!is_new)
        reject("{}: its result would have the same name as that of {}; rename one", path.string(),
               known->second);
    }
  }
  return {std::from_range, std::views::values(files)};
}

// Zero if the file cannot be read.
std::uint64_t hash_file(const fs::path& path) {
  const auto buffer = llvm::MemoryBuffer::getFile(path.native());
  return buffer ? llvm::xxh3_64bits((*buffer)->getBuffer()) : 0;
}

// The journal's record of one alignment. The hash detects a result file that another run has overwritten.
struct [[gnu::packed]] ScreenRecord {
  std::uint64_t result_hash;
  Contact contact;
};

class Screen {
 public:
  Screen(const Options& options, const Compilation& compilation)
      : options_(options),
        compilation_(compilation),
        contact_index_(require_contacts(compilation, "a screen")) {}

  int run(const std::vector<std::string>& input_files) const {
    const WeightSource weights = get_weights(options_, compilation_);
    if (has_output()) prepare_output_directory(input_files);
    LongJob job(has_output() ? options_.output / "ranking.tsv.unfinished" : "");
    const Executable executable(compilation_, weights, options_.threads);
    const auto run = [&](std::span<const std::string> group) {
      return std::vector{run_alignment(executable, group[0])};
    };
    const auto is_intact = [&](const std::string& file, const LongJob::RecordReader& read_record) {
      ScreenRecord record{};
      read_record({reinterpret_cast<char*>(&record), sizeof record});
      return record.result_hash == hash_file(get_result_path(file));
    };
    std::vector<std::string> files = input_files;
    job.run(files,
            {.plural = "alignments",
             .identity = fmt::format("screen {} {}", executable.identity(), fmt::join(options_.chains, ",")),
             .run = run,
             .is_intact = is_intact});

    std::vector<std::pair<std::string, Contact>> strongest;
    for (const auto& [index, file] : llvm::enumerate(files)) {
      ScreenRecord record{};
      job.read(index, 0, {reinterpret_cast<char*>(&record), sizeof record});
      strongest.emplace_back(get_alignment_name(file), Contact(record.contact));
    }
    const std::string table = get_ranking(strongest);
    if (has_output()) {
      remove_stale_results(input_files, files);
      write_bytes(options_.output / "ranking.tsv", std::as_bytes(std::span(table)));
    }
    if (!options_.json) fmt::print("{}", table);
    return job.finish();
  }

 private:
  bool has_output() const { return !options_.output.empty(); }
  fs::path get_result_path(const std::string& file) const {
    return options_.output / (get_alignment_name(file) + ".npz");
  }

  void prepare_output_directory(std::span<const std::string> files) const {
    if (llvm::is_contained({".npz", ".npy", ".safetensors", ".png"}, lower_extension(options_.output)))
      reject("{}: a screen writes a file for each alignment; name a directory", options_.output.string());
    check_writable_directory(options_.output);
    const SourceFiles sources(options_, compilation_.description.checkpoint.path, files);
    for (const std::string& file : files) sources.reject_as_output(get_result_path(file));
    fs::create_directories(options_.output);
  }

  // Removes the stale result of an alignment that has now failed, so that it is not mistaken for a current
  // one.
  void remove_stale_results(std::span<const std::string> input_files,
                            std::span<const std::string> succeeded_files) const {
    const std::set<std::string_view> succeeded(std::from_range, succeeded_files);
    for (const std::string& file : input_files) {
      if (!succeeded.contains(file)) fs::remove(get_result_path(file));
    }
  }

  // The outputs, restricted to the residue pairs between the two chains.
  std::vector<HostTensor> compute_outputs(const Executable& executable, const std::string& file) const {
    std::error_code unresolved;
    if (fs::is_other(file, unresolved))
      reject("{}: is a pipe or a device; a screen takes regular files", file);
    const Alignment alignment = load_alignment(compilation_, file, options_.chains);
    if (alignment.chains.size() != 2) {
      reject(
          "{}: a screen requires 2 chains; got {}. Start the file with a line such as "
          "#218,310, or add --chains",
          file, alignment.chains.size());
    }
    std::vector<HostTensor> outputs = executable.run(make_alignment_batch(compilation_, alignment));
    for (HostTensor& output : outputs) output = slice_between_chains(output, alignment.chains[0]);
    return outputs;
  }

  // An error in the input is the outcome. A write error propagates, and stops the job.
  LongJob::Outcome run_alignment(const Executable& executable, const std::string& file) const {
    std::vector<HostTensor> outputs;
    std::vector<FloatTensor> results;
    LongJob::Outcome outcome = catch_input_error(file, [&] {
      outputs = compute_outputs(executable, file);
      results = get_checked_results(compilation_, outputs, file);
    });
    if (!outcome) return outcome;
    const Contact contact = find_strongest_contact(outputs[contact_index_]);
    if (has_output()) write_results(get_result_path(file), results);
    if (options_.json) {
      fmt::print("{{\"file\":{},\"first_residue\":{},\"probability\":{},\"second_residue\":{}}}\n",
                 quote_as_json(file), contact.first_residue, format_json_line(contact.probability),
                 contact.second_residue);
    }
    const ScreenRecord record{has_output() ? hash_file(get_result_path(file)) : 0, contact};
    return std::string(reinterpret_cast<const char*>(&record), sizeof record);
  }

  const Options& options_;
  const Compilation& compilation_;
  std::size_t contact_index_;  // among the outputs
};

}  // namespace

bool contains_alignment(const fs::path& directory) {
  std::error_code unlisted;
  return std::ranges::any_of(fs::directory_iterator(directory, unlisted), is_visible_alignment);
}

int run_screen(const Options& options, const Compilation& compilation) {
  return Screen(options, compilation).run(list_input_files(options));
}

}  // namespace diecast
