#include "compiler/io/sequences/chain_header.h"

#include <llvm/ADT/StringExtras.h>

namespace diecast {
namespace {

// Consumes a comma-separated list of numbers from 1 to `max_value`. Returns an empty list if it is malformed.
std::vector<std::int64_t> consume_number_list(llvm::StringRef& text, std::int64_t max_value) {
  std::vector<std::int64_t> numbers;
  do {
    std::int64_t number = 0;
    text = text.ltrim();
    if (text.consumeInteger(10, number) || number < 1 || number > max_value) return {};
    if (!text.empty() && text.front() != ',' && !llvm::isSpace(text.front())) return {};
    numbers.push_back(number);
    text = text.ltrim();
  } while (text.consume_front(","));
  return numbers;
}

}  // namespace

std::vector<std::int64_t> ChainHeader::expand_copies() const {
  std::vector<std::int64_t> chains;
  for (const auto [length, count] : llvm::zip_equal(lengths, copy_counts))
    chains.insert(chains.end(), count, length);
  return chains;
}

std::optional<ChainHeader> parse_chain_header(std::string_view comment) {
  constexpr std::int64_t kMaxLength = 1 << 20, kMaxCopyCount = 1000;
  llvm::StringRef text = comment;
  ChainHeader header;
  header.lengths = consume_number_list(text, kMaxLength);
  const bool has_copy_counts = !text.empty() && llvm::isDigit(text.front());
  if (header.lengths.size() < (has_copy_counts ? 1 : 2)) return std::nullopt;
  header.copy_counts = has_copy_counts ? consume_number_list(text, kMaxCopyCount)
                                       : std::vector<std::int64_t>(header.lengths.size(), 1);
  if (header.copy_counts.size() != header.lengths.size()) return std::nullopt;
  if (header.lengths.size() == 1 && !text.empty()) return std::nullopt;  // a name, such as "101 2 domains"
  return header;
}

bool resembles_chain_header(std::string_view comment, std::int64_t residue_count) {
  llvm::StringRef text = llvm::StringRef(comment).ltrim();
  const llvm::StringRef after_number = text.drop_while(llvm::isDigit);
  if (after_number.size() < text.size() && after_number.ltrim().find_first_of(",;") == 0) return true;
  // With any other punctuation, the first numbers still add up to the query's length.
  std::int64_t total = 0;
  for (int count = 1; total < residue_count; ++count) {
    std::uint32_t number = 0;
    text = text.drop_until(llvm::isDigit);
    if (text.consumeInteger(10, number)) return false;
    total += number;
    if (count > 1 && total == residue_count) return true;
  }
  return false;
}

}  // namespace diecast
