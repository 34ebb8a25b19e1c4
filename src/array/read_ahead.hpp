#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "shardwise/array.hpp"

namespace shardwise {

/// For a view of which every read may cost a pass over a stream, as a transposed compressed member
/// does. Within a task, a small read brings up to an eighth of the view into memory, for the reads
/// that follow it. So going through it from front to back takes a few passes, and not one for each
/// tile.
Array in_few_passes(const Array& array);
/// What `in_few_passes` was given, or else the array itself.
const Array& without_read_ahead(const Array& array);

/// What such views have read ahead for one task, and which ends with it.
class Stretches {
 public:
  struct Stretch {
    const Array::Impl* view = nullptr;
    ElementRange range;
    /// Null once the last of them has been taken.
    std::shared_ptr<std::byte> bytes;
    /// Where the view's last read ended.
    std::uint64_t next = 0;
    /// The least length of the next stretch. It grows if the reads have gaps between them.
    std::uint64_t reach = 0;
  };

  /// How many elements the task has still to read.
  [[nodiscard]] std::uint64_t expected() const { return expected_; }
  void expect(std::uint64_t elements) { expected_ = elements; }

  /// Null if the view has none.
  [[nodiscard]] Stretch* find(const Array::Impl& view);
  /// A new and empty one, in the place of another view's.
  Stretch& add(const Array::Impl& view);

 private:
  std::uint64_t expected_ = 0;
  /// The most recently used first. A comparison reads two arrays in step.
  std::array<Stretch, 2> held_;
};

}  // namespace shardwise
