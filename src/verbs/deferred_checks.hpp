#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "array/array_impl.hpp"
#include "shardwise/error.hpp"
#include "shardwise/ranks.hpp"

namespace shardwise {

/// For a verb whose reads are divided among ranks, or that reports damage and goes on. The checks
/// of its arrays no longer throw. Their findings are brought together at the end, so that a shard
/// is tested although no rank has read all of it.
class DeferredChecks {
 public:
  struct Findings {
    /// For the first few shards that are damaged.
    std::vector<Error> complaints;
    /// How many of the elements lie in shards that were tested.
    std::uint64_t tested = 0;

    void require_none() const;
    /// The first line of each complaint.
    [[nodiscard]] std::string summary() const;
  };

  /// Before any of it is read. On the root: an array that the ranks together will read whole.
  /// Elsewhere, and for copies that the root has unpacked: `add_share`.
  void add_whole(const Array& array);
  void add_share(const Array& array);

  /// All ranks call it, and the root gets the findings.
  [[nodiscard]] Findings settle(const Ranks& ranks, const Execution& execution) const;

 private:
  std::vector<CheckedRange> wholes_;
  std::vector<CheckedRange> shares_;
};

/// For processes that cannot talk, of which each has read its own rows of `array`: tests the shards
/// that end within `own`, reading what the others have of them. Throws if one is damaged.
void finish_checks(const Array& array, RowRange own, const Execution& execution);

}  // namespace shardwise
