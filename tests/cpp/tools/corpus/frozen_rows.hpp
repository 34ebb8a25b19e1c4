#pragma once

#include <cstdint>
#include <numeric>
#include <vector>

namespace shardwise::test {

/// The first rows, and some that need the high bits of the counter.
inline std::vector<std::uint64_t> frozen_rows(std::size_t first_rows) {
  constexpr std::uint64_t last_row = std::uint64_t{1} << 63;
  std::vector<std::uint64_t> rows(first_rows);
  std::iota(rows.begin(), rows.end(), 0);
  rows.insert(rows.end(), {62'499, 62'500, 1ULL << 32, 1'000'000'000'000, last_row - 1, last_row});
  return rows;
}

}  // namespace shardwise::test
