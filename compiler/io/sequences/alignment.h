// A multiple sequence alignment of proteins, from an A3M, A2M or aligned FASTA file that may be gzipped.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace diecast {

struct Alignment {
  std::filesystem::path path;
  std::int64_t sequences = 0, residues = 0;
  std::int64_t dropped_sequences = 0;      // rows past AlignmentLimits::max_sequences
  std::vector<std::uint8_t> letters = {};  // [sequences, residues], from 0 to 20
  std::vector<std::int64_t> chains = {};   // their lengths, which add up to `residues`

  // They count from 0, and leave a gap before each new chain.
  std::vector<std::int64_t> get_residue_numbers() const;
};

// Bounds the memory that a file can claim.
struct AlignmentLimits {
  std::int64_t max_sequences;  // later rows are validated and dropped
  std::int64_t max_residues;   // a wider alignment has its shape, but no `letters`
};

// The file name without the format's extension and any .gz; empty if the extension is not an alignment's.
std::string get_alignment_name(const std::filesystem::path& path);

bool has_fasta_extension(const std::filesystem::path& path);

// If `chains` is empty, the lengths come from a ColabFold header; without one there is a single chain.
Alignment read_alignment(const std::filesystem::path& path, std::span<const std::int64_t> chains,
                         const AlignmentLimits& limits);

}  // namespace diecast
