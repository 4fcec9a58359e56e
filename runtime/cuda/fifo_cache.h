// A fixed-capacity cache with FIFO eviction. Only the constructor allocates.
#ifndef DIECAST_CUDA_FIFO_CACHE_H
#define DIECAST_CUDA_FIFO_CACHE_H

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "../namespace.h"

namespace DIECAST_NAMESPACE::cuda {

template <class Key, class Value>
class FifoCache {
 public:
  explicit FifoCache(std::size_t capacity) : capacity_(capacity) { entries_.reserve(capacity); }

  // Returns null on a miss.
  Value* find(const Key& key) {
    const auto found =
        std::find_if(entries_.begin(), entries_.end(), [&](const Entry& entry) { return entry.key == key; });
    return found == entries_.end() ? nullptr : &found->value;
  }

  Value* add(Key key, Value value) {
    if (entries_.size() == capacity_) entries_.erase(entries_.begin());
    entries_.push_back({std::move(key), std::move(value)});
    return &entries_.back().value;
  }

  void clear() { entries_.clear(); }

 private:
  struct Entry {
    Key key;
    Value value;
  };

  std::size_t capacity_;
  std::vector<Entry> entries_;
};

}  // namespace DIECAST_NAMESPACE::cuda

#endif
