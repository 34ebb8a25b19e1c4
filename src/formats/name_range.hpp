#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace shardwise {

/// "{0000..0015}" within a name. As in bash, it includes both ends and may count down, and a
/// leading zero at either end pads every number to the width of the wider.
struct NameRange {
  /// Where it is in the text, braces included.
  std::size_t begin;
  std::size_t end;
  std::uint64_t first;
  std::uint64_t last;
  std::size_t width;

  [[nodiscard]] std::uint64_t count() const;
  [[nodiscard]] std::string number(std::uint64_t index) const;
};

/// The first one at or after `from`.
std::optional<NameRange> find_range(std::string_view text, std::size_t from);

}  // namespace shardwise
