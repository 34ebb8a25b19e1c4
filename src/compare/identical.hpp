#pragma once

#include <cstdint>
#include <optional>

#include "shardwise/array.hpp"
#include "shardwise/execution.hpp"

namespace shardwise {

struct Differences {
  /// False if the types or shapes differ. Nothing is compared then.
  bool comparable = false;
  std::uint64_t elements = 0;
  std::uint64_t mismatches = 0;
  /// The first differing element's position in C order.
  std::optional<std::uint64_t> first{};

  [[nodiscard]] bool none() const { return comparable && mismatches == 0; }
};

/// Compares two arrays bit for bit, in one streaming, parallel pass.
Differences compare_exactly(const Array& actual, const Array& expected, const Execution& execution);

}  // namespace shardwise
