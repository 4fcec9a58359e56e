// ColabFold's header line of an alignment: "#", the chain lengths, a tab, and the copy count of each chain.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace diecast {

struct ChainHeader {
  std::vector<std::int64_t> lengths, copy_counts;  // of equal size

  // The length of every copy, in order.
  std::vector<std::int64_t> expand_copies() const;

  bool operator==(const ChainHeader&) const = default;
};

// `comment` is the text after "#". A lone number is not a header: HH-suite writes the query's name there.
std::optional<ChainHeader> parse_chain_header(std::string_view comment);

// Whether a comment that does not parse was probably meant as the header of a query with `residue_count`.
bool resembles_chain_header(std::string_view comment, std::int64_t residue_count);

}  // namespace diecast
