#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace shardwise {

/// Names that differ in hexadecimal digits, which natural order and runs of digits make no sense
/// of.
struct HexGroup {
  enum class Kind {
    hashes,   ///< They have no order of their own.
    counter,  ///< It steps by one past a letter, or evenly.
    perhaps,  ///< If they are numbers, this is their order. But so may `step_100, step_f16` be.
  };

  Kind kind;
  /// Positions among the names that were given, in order.
  std::vector<std::size_t> members;
  /// Which of their runs of hex digits are not plain decimal numbers.
  std::vector<std::size_t> runs;
  /// Those of them that are hashes, or that follow one and count nothing.
  std::vector<std::size_t> hashes{};
};

/// `names` are in natural order.
std::vector<HexGroup> find_hex_groups(const std::vector<std::string>& names);

}  // namespace shardwise
