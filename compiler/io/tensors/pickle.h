// Python's pickles, protocols 0 to 5, read as data. A call is recorded, never made.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/io/bytes.h"

namespace diecast {

// Objects may be shared, and may contain themselves.
struct Pickled {
  enum class Kind : std::uint8_t {
    kOther,       // None, floats, huge numbers and long strings: nothing that leads to a tensor
    kInteger,     // `integer`
    kText,        // `text`
    kGlobal,      // `text` is module.name
    kContainer,   // a tuple, list or set has `items`; a dict has `entries`
    kCall,        // `callee` applied to `arguments`; it may then be given items, entries and a state
    kPersistent,  // `arguments` identifies something outside the pickle
  };

  Kind kind = Kind::kOther;
  std::int64_t integer = 0;
  std::string text{};
  std::vector<const Pickled*> items{};
  std::vector<std::pair<const Pickled*, const Pickled*>> entries{};
  const Pickled *callee = nullptr, *arguments = nullptr, *state = nullptr;

  // These give a kOther object where there is no such item or key.
  const Pickled& operator[](std::size_t index) const;
  const Pickled& find(std::string_view key) const;
};

class Pickle {
 public:
  // Reads the pickle at the start of `bytes`.
  explicit Pickle(const Bytes& bytes);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const Pickled& root() const { return *root_; }
  const std::deque<Pickled>& objects() const { return objects_; }
  std::uint64_t size() const { return size_; }  // in bytes

 private:
  std::deque<Pickled> objects_;  // owned here, so that cycles and deep nesting are freed without recursion
  const Pickled* root_;
  std::uint64_t size_;
};

}  // namespace diecast
