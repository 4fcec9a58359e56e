#include "compiler/support/identifier.h"

#include <dlfcn.h>

#include <cctype>

namespace diecast {

namespace {

constexpr std::string_view kReserved =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t "
    "class"
    " co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue "
    "decltype"
    " default delete do double dynamic_cast else enum explicit export extern false float for friend goto if "
    "inline"
    " int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public"
    " register reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast"
    " struct switch template this thread_local throw true try typedef typeid typename typeof union unsigned "
    "using"
    " virtual void volatile wchar_t while xor xor_eq"
    " alloca assert errno i386 linux offsetof stderr stdin stdout unix std hwy diecast ";

// CMake's own targets, and global names and system headers that the C library does not export.
constexpr std::string_view kGlobal =
    " all clean help install package test atexit boost cpuid ctype cuda dirent dlfcn dim3 endian "
    "fcntl features fenv half immintrin inttypes"
    " limits locale main math memory omp pthread runtime sched semaphore stdarg stdbool stddef stdint stdio "
    "stdlib"
    " cuda_sim diecast_count diecast_model diecast_status diecast_tensor diecast_threads diecast_weights"
    " diecast_workspace"
    " string strings syscall timespec timeval tm uint ulong unistd ushort wchar wctype ";

bool is_among(std::string_view words, const std::string& word) { return words.contains(" " + word + " "); }

}  // namespace

std::string to_identifier(std::string_view text) {
  // Lower case avoids collisions with macros and with the runtime's types and constants.
  std::string name;
  for (const unsigned char c : text) {
    if (c < 128 && std::isalnum(c)) {
      name += static_cast<char>(std::tolower(c));
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  if (name.ends_with('_')) name.pop_back();
  if (name.empty() || std::isdigit(name[0])) name.insert(0, "n");
  return is_among(kReserved, name) ? name + "_value" : name;
}

std::string to_model_identifier(std::string_view text) {
  const std::string name = to_identifier(text);
  const bool in_c_library = dlsym(dlopen("libm.so.6", RTLD_LAZY), name.c_str()) != nullptr;
  return in_c_library || is_among(kGlobal, name) || name.ends_with("_t") ? name + "_model" : name;
}

std::string to_constant_name(std::string_view identifier) {
  std::string name = "k";
  for (std::size_t i = 0; i < identifier.size(); ++i) {
    const bool starts_word = i == 0 || identifier[i - 1] == '_';
    // Without its underscore, x_1 would be the same as x1.
    if (starts_word && std::isdigit(identifier[i])) name += '_';
    if (identifier[i] != '_')
      name += starts_word ? static_cast<char>(std::toupper(identifier[i])) : identifier[i];
  }
  return name;
}

std::string Names::make_unique_name(std::string_view text) {
  const std::string stem = to_identifier(text);
  std::string name = stem;
  const int previous_repeats = repeats_[stem];
  while (!used_.insert(name).second) name = stem + std::to_string(++repeats_[stem] + 1);
  history_.push_back({name, stem, previous_repeats});
  return name;
}

void Names::with_scope(const std::function<void()>& body) {
  const std::size_t outer_count = history_.size();
  body();
  for (; history_.size() > outer_count; history_.pop_back()) {
    used_.erase(history_.back().name);
    repeats_[history_.back().stem] = history_.back().previous_repeats;
  }
}

}  // namespace diecast
