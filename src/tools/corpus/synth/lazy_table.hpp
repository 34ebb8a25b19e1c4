#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

namespace shardwise::corpus {

/// A value that is computed on first use. It has no lock that a fork could leave held: threads that
/// race compute the same value, and all but one discard theirs.
template <class Value>
class Lazy {
 public:
  ~Lazy() { delete value_.load(); }

  template <class Compute>
  const Value& get(const Compute& compute) const {
    const Value* known = value_.load();
    if (known != nullptr) return *known;
    auto made = std::make_unique<const Value>(compute());
    return value_.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
  }

 private:
  mutable std::atomic<const Value*> value_ = nullptr;
};

/// Gives a span, which a lambda can return without copying the table.
class LazyTable {
 public:
  template <class Compute>
  std::span<const double> get(const Compute& compute) const {
    return table_.get(compute);
  }

 private:
  Lazy<std::vector<double>> table_;
};

}  // namespace shardwise::corpus
