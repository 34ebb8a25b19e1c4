#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>
#include "base/fail.hpp"
#include "shardwise/array.hpp"
#include "storage/source.hpp"

namespace shardwise {

/// Elements to read, and where they go.
struct Piece {
  ElementRange range;
  std::byte* out = nullptr;

  [[nodiscard]] std::uint64_t first() const { return range.begin; }
  [[nodiscard]] std::uint64_t past() const { return range.end; }
};

/// Evenly spaced positions on one axis.
struct Positions {
  std::uint64_t first = 0;
  std::uint64_t count = 0;
  std::int64_t step = 1;

  [[nodiscard]] std::uint64_t at(std::uint64_t i) const {
    return first + i * static_cast<std::uint64_t>(step);
  }
  /// Some of these, chosen by their numbers.
  [[nodiscard]] Positions of(const Positions& some) const {
    return {at(some.first), some.count, step * some.step};
  }
};

/// What a planner should know about reading an array.
struct Access {
  /// Ranges that cannot seek, in order. One worker should drain each from front to back.
  std::vector<ElementRange> sequential{};
  /// Reads of fewer whole rows than this are slow. 0 if any range of elements will do.
  std::uint64_t batch_rows = 0;
  /// How many files the elements lie in.
  std::uint64_t files = 0;
  /// Elements are computed and may fail, so none should be read that is not wanted.
  bool computed = false;
  /// About how many bytes could be copied in the time that one of these takes.
  std::uint64_t effort = 1;
  Latency latency{};
};

/// What suits two arrays of one shape that are read in step.
Access combine(const Access& a, const Access& b);

/// Bytes of a source that are elements exactly as they are wanted in memory.
struct Extent {
  const Source* source = nullptr;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

/// What an open array is no longer to refuse.
struct Leniency {
  bool drops_checks = false;
  bool allows_overflow = false;
};

class Check;

/// Stored elements, and the check that tests them as they are read.
struct CheckedRange {
  std::shared_ptr<const Check> check;
  ElementRange range;
};

class Array::Impl {
 public:
  /// Throws if the spec's size overflows, so that no implementation needs to check again.
  explicit Impl(ArraySpec spec);
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  virtual ~Impl() = default;

  [[nodiscard]] const ArraySpec& spec() const noexcept { return spec_; }
  [[nodiscard]] std::size_t itemsize() const noexcept { return spec_.dtype.itemsize(); }
  [[nodiscard]] std::uint64_t row_elements() const noexcept { return row_elements_; }
  [[nodiscard]] ElementRange all() const noexcept { return {0, spec_.rows() * row_elements_}; }

  /// The pieces are in bounds, hold at least one byte each, ascend, and do not overlap.
  virtual void read(std::span<const Piece> pieces, const Task& task) const = 0;
  void read_one(ElementRange range, std::byte* out, const Task& task) const;
  /// A hint that these ranges, which ascend, will soon be read and are likely not to be cached.
  virtual void announce(std::span<const ElementRange> /*ranges*/) const {}
  /// All the elements, if reading them is only a copy from a mapped file. Throws as a read would.
  [[nodiscard]] virtual const std::byte* mapped() const { return nullptr; }

  /// For messages.
  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual std::vector<ShardInfo> shards() const { return {}; }
  [[nodiscard]] virtual Access access(ElementRange /*range*/) const { return {}; }
  /// Whether `access` opens files, which may be damaged, so that only wanted ranges may be asked of
  /// it.
  [[nodiscard]] virtual bool opens_late() const { return false; }
  /// The elements, if they are already in memory.
  [[nodiscard]] virtual const std::byte* data() const { return nullptr; }
  /// These positions of each axis, which ascend and are not empty, from an array that can give them
  /// better than a strided view of it would: by handing them on to the arrays beneath.
  [[nodiscard]] virtual std::optional<Array> narrowed(std::span<const Positions> /*axes*/) const {
    return std::nullopt;
  }
  /// The same elements of the same files, read more leniently. Empty if that changes nothing.
  [[nodiscard]] virtual std::optional<Array> relaxed(Leniency /*leniency*/) const {
    return std::nullopt;
  }
  /// Appends the checked elements that a read of `range` is sure to cover.
  virtual void find_checks(ElementRange /*range*/, std::vector<CheckedRange>& /*found*/) const {}
  /// Appends where `range` is stored, or throws the reason why it cannot be mapped.
  virtual void locate(ElementRange range, std::vector<Extent>& extents) const;
  /// Writes what another process needs to read `range` with no header read again, or throws. The
  /// size follows the shards that the range touches.
  virtual void pack(Packer& out, ElementRange range) const;

 private:
  ArraySpec spec_;
  std::uint64_t row_elements_;
};

template <class Implementation, class... Args>
Array make_array(Args&&... args) {
  return Array(std::make_shared<const Implementation>(std::forward<Args>(args)...));
}

inline Array relax(const Array& array, Leniency leniency) {
  if (!leniency.drops_checks && !leniency.allows_overflow) return array;
  return array.impl().relaxed(leniency).value_or(array);
}

/// Throws "OBJECT cannot be mapped: REASON", with the way out.
[[noreturn]] void fail_to_map(const std::string& object, std::string_view reason);

/// An array that is computed from one other.
class Derived : public Array::Impl {
 public:
  Derived(ArraySpec spec, Array base) : Impl(std::move(spec)), base_(std::move(base)) {}

  [[nodiscard]] std::string name() const final { return base().name(); }
  [[nodiscard]] std::vector<ShardInfo> shards() const final { return base().shards(); }
  [[nodiscard]] bool opens_late() const final { return base().opens_late(); }
  [[nodiscard]] std::optional<Array> relaxed(Leniency leniency) const override = 0;
  /// A view that moves elements must override this.
  void find_checks(ElementRange range, std::vector<CheckedRange>& found) const override {
    base().find_checks(range, found);
  }

 protected:
  [[nodiscard]] const Impl& base() const { return base_.impl(); }
  [[nodiscard]] const Array& base_array() const { return base_; }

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
