#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "shardwise/dtype.hpp"

namespace shardwise {

using Shape = std::vector<std::uint64_t>;

/// The counts below throw rather than overflow.
struct ArraySpec {
  DType dtype;
  Shape shape;

  /// The length of the first axis. A 0-d array counts as one row.
  [[nodiscard]] std::uint64_t rows() const noexcept { return shape.empty() ? 1 : shape.front(); }
  [[nodiscard]] std::uint64_t row_elements() const;
  [[nodiscard]] std::uint64_t elements() const;
  [[nodiscard]] std::uint64_t bytes() const;

  friend bool operator==(const ArraySpec&, const ArraySpec&) = default;
};

/// A half-open interval. The tag keeps rows and elements from being mixed up.
template <class Tag>
struct Range {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  [[nodiscard]] constexpr std::uint64_t size() const noexcept { return end - begin; }
  [[nodiscard]] constexpr bool empty() const noexcept { return end <= begin; }
  friend constexpr bool operator==(const Range&, const Range&) = default;
};

using RowRange = Range<struct RowTag>;
/// Positions in C order.
using ElementRange = Range<struct ElementTag>;

struct ShardInfo {
  std::string name;
  std::uint64_t rows = 0;
};

/// An array whose rows are read on demand: an immutable handle that is cheap to copy, safe to use
/// from any thread and after a fork, and that holds no file open.
class Array {
 public:
  class Impl;
  explicit Array(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  [[nodiscard]] const ArraySpec& spec() const noexcept;
  /// The files that `open` found, in order. A view gives those of the arrays under it, though a box
  /// may leave out the ones that it does not touch.
  [[nodiscard]] std::vector<ShardInfo> shards() const;

  /// Fills `out`, which must have exactly the range's size, in C order and native byte order, on
  /// the calling thread.
  void read(ElementRange range, std::span<std::byte> out) const;

  /// For the library's own use.
  [[nodiscard]] const Impl& impl() const noexcept { return *impl_; }

 private:
  std::shared_ptr<const Impl> impl_;
};

}  // namespace shardwise
