// The records of a file in FASTA syntax, which A3M and A2M share. The file is streamed, and may be gzipped.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

namespace diecast {

struct FastaRecord {
  std::int64_t line = 0;  // of its ">", from 1
  std::string columns;    // letters of either case, "-" and "."
};

struct FastaVisitor {
  std::function<void(const FastaRecord&)> visit_record;
  std::function<void(std::int64_t line, const std::string& text)> visit_comment;  // the text after "#"
};

// Skips HH-suite's annotation records. Holds one record in memory at a time.
void read_fasta_records(const std::filesystem::path& path, const FastaVisitor& visitor);

}  // namespace diecast
