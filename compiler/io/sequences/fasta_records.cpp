#include "compiler/io/sequences/fasta_records.h"

#include <llvm/ADT/StringExtras.h>
#include <zlib.h>

#include <array>
#include <cstring>
#include <memory>
#include <utility>

#include "compiler/support/input_error.h"

namespace diecast {
namespace {

constexpr std::uint64_t kMaxFastaBytes = std::uint64_t{1} << 30;
constexpr std::size_t kMaxColumnCount = 1 << 20;
constexpr std::size_t kMaxTitleBytes = 4096;  // the rest of a title or a comment is ignored

class FastaParser {
 public:
  FastaParser(std::string file, const FastaVisitor& visitor) : file_(std::move(file)), visitor_(visitor) {}

  void parse_chunk(llvm::StringRef chunk) {
    for (const char byte : chunk) {
      const bool ends_crlf = std::exchange(previous_byte_, byte) == '\r' && byte == '\n';
      if (byte != '\n' && byte != '\r') {
        parse_byte(byte);
      } else if (!ends_crlf) {
        finish_line();
      }
    }
  }

  void finish_file() {
    finish_line();
    finish_record();
  }

 private:
  enum class LineKind : std::uint8_t { kBlank, kTitle, kComment, kSequence };

  void parse_byte(char byte) {
    if (kind_ == LineKind::kTitle || kind_ == LineKind::kComment) {
      if (text_.size() < kMaxTitleBytes && byte != '\0') text_.push_back(byte);
      return;
    }
    // MMseqs2 writes a zero byte after each entry.
    if (byte == ' ' || byte == '\t' || byte == '\0') return;
    if (kind_ == LineKind::kBlank)
      kind_ = byte == '>' ? LineKind::kTitle : byte == '#' ? LineKind::kComment : LineKind::kSequence;
    if (kind_ == LineKind::kSequence && !is_annotation_) append_column(byte);
  }

  void append_column(char byte) {
    if (record_.line == 0)
      reject("{}:{}: a sequence must start with a line such as >query; add one", file_, line_);
    if (!llvm::isAlpha(byte) && byte != '-' && byte != '.')
      reject("{}:{}: {:?} is not a residue; use letters, and - for a gap", file_, line_,
             std::string(1, byte));
    if (record_.columns.size() == kMaxColumnCount)
      reject("{}:{}: the sequence exceeds the limit of {} columns", file_, record_.line, kMaxColumnCount);
    record_.columns.push_back(byte);
  }

  void finish_line() {
    if (kind_ == LineKind::kComment) visitor_.visit_comment(line_, text_);
    if (kind_ == LineKind::kTitle) {
      finish_record();
      record_.line = line_;
      is_annotation_ = llvm::is_contained({"ss_pred", "ss_conf", "ss_dssp", "sa_dssp", "aa_dssp"},
                                          llvm::getToken(text_).first);
    }
    kind_ = LineKind::kBlank;
    text_.clear();
    ++line_;
  }

  void finish_record() {
    if (record_.line != 0 && !is_annotation_) visitor_.visit_record(record_);
    record_.columns.clear();
  }

  std::string file_;
  const FastaVisitor& visitor_;
  FastaRecord record_;
  std::string text_;  // of the current title or comment
  std::int64_t line_ = 1;
  LineKind kind_ = LineKind::kBlank;
  char previous_byte_ = '\0';
  bool is_annotation_ = false;
};

// Passes the decompressed contents to `visit_chunk`.
void read_text_chunks(const std::string& path, llvm::function_ref<void(llvm::StringRef)> visit_chunk) {
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) reject("{}: cannot be read ({}): check the path", path, std::strerror(errno));
  std::error_code no_size;
  const std::uint64_t file_size = std::filesystem::file_size(path, no_size);
  std::array<char, 1 << 16> buffer;
  std::uint64_t byte_count = 0;
  for (int count = 0; (count = gzread(file.get(), buffer.data(), buffer.size())) > 0;) {
    llvm::StringRef chunk(buffer.data(), count);
    if (byte_count == 0) {
      if (chunk.starts_with("\xff\xfe") || chunk.starts_with("\xfe\xff"))
        reject("{}:1: this is UTF-16; save the file as UTF-8", path);
      chunk.consume_front("\xef\xbb\xbf");
    }
    byte_count += count;
    if (std::max(byte_count, no_size ? 0 : file_size) > kMaxFastaBytes)
      reject("{}: it holds over 1 GiB of text; filter the alignment", path);
    visit_chunk(chunk);
  }
  int error = Z_OK;
  gzerror(file.get(), &error);
  if (error == Z_ERRNO) reject("{}: cannot be read ({}): check the path", path, std::strerror(errno));
  if (error != Z_OK) reject("{}: its gzip stream is corrupt or truncated; copy the file again", path);
}

}  // namespace

void read_fasta_records(const std::filesystem::path& path, const FastaVisitor& visitor) {
  FastaParser parser(path, visitor);
  read_text_chunks(path, [&](llvm::StringRef chunk) { parser.parse_chunk(chunk); });
  parser.finish_file();
}

}  // namespace diecast
