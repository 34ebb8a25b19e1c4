#pragma once

#include <utility>

#include "array/array_impl.hpp"
#include "base/fail.hpp"

namespace shardwise {

/// An array that is computed from one other.
class Derived : public Array::Impl {
 public:
  Derived(ArraySpec spec, Array base) : Impl(std::move(spec)), base_(std::move(base)) {}

  [[nodiscard]] std::string name() const final { return base().name(); }
  [[nodiscard]] std::vector<ShardInfo> shards() const final { return base().shards(); }
  /// A view that moves elements must override this.
  void find_checks(ElementRange range, std::vector<CheckedRange>& found) const override {
    base().find_checks(range, found);
  }

 protected:
  [[nodiscard]] const Impl& base() const { return base_.impl(); }

 private:
  Array base_;
};

/// The spec of `rows` rows like those of `array`.
inline ArraySpec spec_of_rows(const Array& array, std::uint64_t rows) {
  ArraySpec spec = array.spec();
  if (spec.shape.empty()) fail_on(array.impl().name(), "has shape (): a 0-d array has no rows.");
  spec.shape.front() = rows;
  return spec;
}

}  // namespace shardwise
