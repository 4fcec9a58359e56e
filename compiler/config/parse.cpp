// Parses text into a Document, within the limits, with a specific message for each common syntax error.
#include <sstream>

#include "compiler/config/document.h"
#include "compiler/io/files.h"

namespace diecast {

namespace {

constexpr std::size_t kMaxBytes = 8 << 20, kMaxValues = 250'000, kMaxDepth = 32, kMaxKeyLength = 1000;

// Records the source location of every value during parsing.
class LocationRecorder : public nlohmann::json_sax<Json> {
 public:
  LocationRecorder(Document& document, std::string_view text)
      : document_(document), text_(text), stream_(std::string(text)) {}

  void run() { Json::sax_parse(stream_, this, Json::input_format_t::json, true, /*ignore_comments=*/true); }

  bool null() override { return note(); }
  bool boolean(bool) override { return note(); }
  bool number_integer(number_integer_t) override { return note(); }
  bool number_unsigned(number_unsigned_t) override { return note(); }
  bool number_float(number_float_t, const string_t&) override { return note(); }
  bool string(string_t&) override { return note(); }
  bool binary(binary_t&) override { return note(); }
  bool start_object(std::size_t) override { return open(false); }
  bool start_array(std::size_t) override { return open(true); }
  bool end_object() override {
    open_.pop_back();
    return true;
  }
  bool end_array() override { return end_object(); }

  bool key(string_t& key) override {
    if (key.size() > kMaxKeyLength)
      stop(get_location(0),
           fmt::format("a key has {} characters; expected at most {}", key.size(), kMaxKeyLength));
    const auto [entry, is_new] =
        open_.back().location->children.try_emplace(key, get_location(key.size() + 2));
    if (!is_new)
      stop(get_location(key.size() + 2), fmt::format("{} is also on line {}; keep one of the two",
                                                     format_truncated(key), entry->second.line));
    current_ = &entry->second;
    return true;
  }

  bool parse_error(std::size_t position, const std::string& token, const Json::exception& error) override {
    const std::string_view what = error.what(), before = text_.substr(0, position - 1);
    const char found = before.size() < text_.size() ? text_[before.size()] : '\0';
    const std::size_t last = before.find_last_not_of(" \t\r\n");
    std::string cause(what.substr(what.contains(" - ") ? what.find(" - ") + 3 : what.find("] ") + 2));
    cause = cause.substr(0, cause.find("; last read"));
    if (text_.contains('\0')) {
      cause = "this is a binary or UTF-16 file; a description is JSON, saved as UTF-8";
    } else if ((found == '}' || found == ']') && last != before.npos && before[last] == ',') {
      cause = "trailing comma before the closing bracket; remove it";
    } else if (found == '\'' || token.ends_with('\xe2')) {
      cause = "JSON needs straight double quotes around keys and strings";
    } else if (found == '`') {
      cause = "this is a Markdown fence; remove the lines that start with ```";
    } else if (text_.find_first_not_of(" \t\r\n") == text_.npos) {
      cause = "the file is empty";
    } else if (cause == "invalid literal") {
      cause = "JSON spells true, false and null in lower case, and strings need double quotes";
    }
    stop(get_assignment(before.size()), "not valid JSON: " + cause);
  }

 private:
  struct Open {
    SourceLocation* location;
    bool is_array;
  };

  [[noreturn]] void stop(const SourceLocation& location, std::string_view why) const {
    reject("{}:{}:{}: {}", document_.file, location.line, location.column, why);
  }

  // Offsets only grow, so lines are counted once.
  SourceLocation get_assignment(std::size_t offset) {
    for (; counted_ < std::min(offset, text_.size()); ++counted_) {
      if (text_[counted_] == '\n') {
        ++line_;
        line_start_ = counted_ + 1;
      }
    }
    return {line_, static_cast<int>(counted_ - line_start_) + 1, false, {}};
  }

  SourceLocation get_location(std::size_t back) {
    const auto read = static_cast<std::size_t>(stream_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in));
    return get_assignment(read - std::min(back, read));
  }

  bool note() {
    if (++values_ > kMaxValues)
      stop(get_location(1), fmt::format("the file exceeds the limit of {} values", kMaxValues));
    if (open_.empty()) {
      current_ = &(document_.locations = get_location(1));
    } else if (open_.back().is_array) {
      auto& siblings = open_.back().location->children;
      const std::string index = std::to_string(siblings.size());
      current_ = &(siblings[index] = get_location(1));
    }
    return true;
  }

  bool open(bool is_array) {
    note();
    if (open_.size() == kMaxDepth)
      stop(get_location(1), fmt::format("nesting exceeds the limit of {} levels", kMaxDepth));
    open_.push_back({current_, is_array});
    return true;
  }

  Document& document_;
  std::string_view text_;
  std::istringstream stream_;
  std::vector<Open> open_;
  SourceLocation* current_ = nullptr;
  std::size_t values_ = 0, counted_ = 0, line_start_ = 0;
  int line_ = 1;
};

}  // namespace

Document Document::parse(std::string file, std::string_view text) {
  Document document{std::move(file), {}, {}};
  LocationRecorder(document, text).run();
  document.value = Json::parse(text, nullptr, true, /*ignore_comments=*/true);
  return document;
}

Document Document::read(const std::filesystem::path& path) { return parse(path, read_text(path, kMaxBytes)); }

}  // namespace diecast
