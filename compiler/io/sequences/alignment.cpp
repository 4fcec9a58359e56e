#include "compiler/io/sequences/alignment.h"

#include <fmt/ranges.h>
#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <ranges>

#include "compiler/io/files.h"
#include "compiler/io/sequences/chain_header.h"
#include "compiler/io/sequences/fasta_records.h"
#include "compiler/support/input_error.h"

namespace diecast {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kAminoAcids = "ARNDCQEGHILKMFPSTWYV";
constexpr std::size_t kMaxCommentCount = 100;  // that are checked for a malformed chain header

// A gap, and any letter that is not an amino acid, is 20.
std::uint8_t encode_residue(char letter) {
  return static_cast<std::uint8_t>(std::min(kAminoAcids.find(letter), kAminoAcids.size()));
}

bool is_all_gaps(std::string_view columns) { return columns.find_first_not_of('-') == columns.npos; }

std::int64_t sum_lengths(std::span<const std::int64_t> lengths) {
  return std::ranges::fold_left(lengths, std::int64_t{0}, std::plus());
}

fs::path remove_gzip_extension(const fs::path& path) {
  return lower_extension(path) == ".gz" ? path.stem() : path;
}

class AlignmentParser {
 public:
  AlignmentParser(const fs::path& path, std::span<const std::int64_t> chains, const AlignmentLimits& limits)
      : alignment_{.path = path, .chains = {chains.begin(), chains.end()}},
        limits_(limits),
        is_fasta_(has_fasta_extension(path)),
        has_chains_option_(!chains.empty()) {}

  Alignment parse() && {
    read_fasta_records(alignment_.path, {std::bind_front(&AlignmentParser::add_record, this),
                                         std::bind_front(&AlignmentParser::add_comment, this)});
    if (query_line_ == 0)
      reject("{}: there is no sequence; each starts with a line such as >query", alignment_.path.string());
    if (!incomplete_chains_.empty()) {
      reject_at(query_line_, "chain {} has only gaps, in the query and in every other row; add its sequence",
                incomplete_chains_.front().number);
    }
    alignment_.sequences = std::min(row_count_, limits_.max_sequences);
    alignment_.dropped_sequences = row_count_ - alignment_.sequences;
    if (!alignment_.letters.empty())
      std::ranges::transform(query_, alignment_.letters.begin(), encode_residue);
    return std::move(alignment_);
  }

 private:
  struct ChainRange {
    std::size_t number, start, length;
  };

  template <class... Args>
  [[noreturn]] void reject_at(std::int64_t line, fmt::format_string<Args...> format, Args&&... args) const {
    reject("{}:{}: {}", alignment_.path.string(), line, fmt::format(format, std::forward<Args>(args)...));
  }

  void add_comment(std::int64_t line, const std::string& text) {
    if (has_chains_option_) return;
    const std::optional<ChainHeader> header = parse_chain_header(text);
    if (!header) {
      if (query_line_ == 0 && comments_.size() < kMaxCommentCount) comments_.emplace_back(line, text);
    } else if (header_ && header != header_) {
      reject_at(line, "this chain header differs from the one on line {}; keep one of them", header_line_);
    } else if (!header_) {
      if (query_line_ != 0) reject_at(line, "a chain header must precede the query; move it to line 1");
      header_ = header;
      header_line_ = line;
    }
  }

  void add_record(const FastaRecord& record) {
    if (query_line_ == 0) return add_query(record);
    const std::string row = select_match_columns(record.columns);
    if (row.size() != query_.size()) {
      if (is_fasta_) {
        reject_at(record.line, "this sequence has {} columns, and the query has {}; align the sequences",
                  record.columns.size(), query_columns_.size());
      }
      reject_at(record.line,
                "this sequence has {} residues and gaps, and the query has {}; align it, with insertions in "
                "lower case",
                row.size(), query_.size());
    }
    std::erase_if(incomplete_chains_,
                  [&](ChainRange chain) { return complete_query(chain, row, record.line); });
    append_row(row);
  }

  void add_query(const FastaRecord& record) {
    query_line_ = record.line;
    query_columns_ = record.columns;
    if (is_fasta_ && llvm::any_of(query_columns_, llvm::isLower) &&
        llvm::any_of(query_columns_, llvm::isUpper)) {
      reject_at(
          query_line_,
          "the query mixes upper and lower case; rename the file to .a2m if lower case marks insertions, "
          "or else write the query in upper case");
    }
    query_ = select_match_columns(query_columns_);
    if (query_.empty()) reject_at(query_line_, "the query has no residues; write them in upper case");
    alignment_.residues = std::ssize(query_);
    resolve_chains();
    std::size_t start = 0;
    for (const auto [index, length] : llvm::enumerate(alignment_.chains)) {
      const ChainRange chain{index + 1, start, static_cast<std::size_t>(length)};
      if (is_all_gaps(std::string_view(query_).substr(start, length))) incomplete_chains_.push_back(chain);
      start += length;
    }
    if (!incomplete_chains_.empty()) append_row(query_);  // parse() overwrites it with the complete query
    append_row(query_);
  }

  // Drops insertions. A3M and A2M mark them with lower case and "."; in aligned FASTA they are the columns
  // where the query has a gap. A FASTA row of another width is read as A3M, which is often saved as .fasta.
  std::string select_match_columns(const std::string& columns) const {
    std::string row;
    if (is_fasta_ && columns.size() == query_columns_.size()) {
      for (const auto [letter, query_letter] : llvm::zip_equal(columns, query_columns_)) {
        if (llvm::isAlpha(query_letter)) row.push_back(llvm::toUpper(letter));
      }
    } else if (!is_fasta_ || query_ == query_columns_) {
      std::ranges::copy_if(columns, std::back_inserter(row),
                           [](char letter) { return llvm::isUpper(letter) || letter == '-'; });
    }
    return row;
  }

  // ColabFold's unpaired layout has one block of rows for each chain, padded with gaps for the other chains.
  // Each block starts with that chain's query. Returns whether `row` starts the block of `chain`.
  bool complete_query(ChainRange chain, std::string_view row, std::int64_t line) {
    const std::string_view segment = row.substr(chain.start, chain.length);
    if (is_all_gaps(segment)) return false;
    if (segment.contains('-') || !is_all_gaps(row.substr(0, chain.start)) ||
        !is_all_gaps(row.substr(chain.start + chain.length))) {
      reject_at(query_line_,
                "the query has only gaps in chain {}, and line {} is not that chain's unpaired query; start "
                "the alignment with a row that has the residues of every chain",
                chain.number, line);
    }
    query_.replace(chain.start, chain.length, segment);
    return true;
  }

  void append_row(const std::string& row) {
    if (++row_count_ <= limits_.max_sequences && alignment_.residues <= limits_.max_residues)
      std::ranges::transform(row, std::back_inserter(alignment_.letters), encode_residue);
  }

  void resolve_chains() {
    if (header_) {
      alignment_.chains = header_->expand_copies();
      if (alignment_.chains != header_->lengths && sum_lengths(header_->lengths) == alignment_.residues)
        reject_missing_copies();
    } else if (!has_chains_option_) {
      for (const auto& [line, text] : comments_) {
        if (!resembles_chain_header(text, alignment_.residues)) continue;
        reject_at(line, "malformed chain header {:?}; expected lengths such as #218,310, or add --chains",
                  "#" + text.substr(0, 60));
      }
      alignment_.chains = {alignment_.residues};
    }
    const std::int64_t total = sum_lengths(alignment_.chains);
    if (total == alignment_.residues) return;
    reject_at(header_ ? header_line_ : query_line_,
              "the chains {} add up to {} residues, and the query has {}; correct {}",
              fmt::join(alignment_.chains, ","), total, alignment_.residues,
              header_ ? "this line" : "--chains");
  }

  // The file does not say whether the copies' homologs are paired, and the result depends on that.
  [[noreturn]] void reject_missing_copies() const {
    const std::string alternative = header_->lengths.size() == 1
                                        ? ""
                                        : fmt::format(", or change this line to #{} to run one copy of each",
                                                      fmt::join(header_->lengths, ","));
    reject_at(
        header_line_,
        "a chain has several copies, and the rows hold it once; repeat its columns in every row, so that "
        "the chains are {}{}",
        fmt::join(alignment_.chains, ","), alternative);
  }

  Alignment alignment_;
  AlignmentLimits limits_;
  bool is_fasta_, has_chains_option_;
  std::optional<ChainHeader> header_;
  std::vector<std::pair<std::int64_t, std::string>> comments_;  // before the query, with their lines
  std::string query_columns_, query_;                           // with and without insertions
  std::vector<ChainRange> incomplete_chains_;                   // where `query_` has only gaps
  std::int64_t query_line_ = 0, header_line_ = 0, row_count_ = 0;
};

}  // namespace

std::vector<std::int64_t> Alignment::get_residue_numbers() const {
  constexpr std::int64_t kChainBreak = 200;
  std::vector<std::int64_t> numbers;
  for (const auto [chain, length] : llvm::enumerate(chains)) {
    for (std::int64_t i = 0; i < length; ++i)
      numbers.push_back(std::ssize(numbers) + kChainBreak * static_cast<std::int64_t>(chain));
  }
  return numbers;
}

bool has_fasta_extension(const fs::path& path) {
  return llvm::is_contained({".fasta", ".fa", ".fas", ".faa", ".afa", ".mfa"},
                            lower_extension(remove_gzip_extension(path)));
}

std::string get_alignment_name(const fs::path& path) {
  const fs::path uncompressed = remove_gzip_extension(path);
  const bool is_alignment =
      has_fasta_extension(path) || llvm::is_contained({".a3m", ".a2m"}, lower_extension(uncompressed));
  return is_alignment ? uncompressed.stem() : "";
}

Alignment read_alignment(const fs::path& path, std::span<const std::int64_t> chains,
                         const AlignmentLimits& limits) {
  return AlignmentParser(path, chains, limits).parse();
}

}  // namespace diecast
