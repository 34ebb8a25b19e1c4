#pragma once

#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "shardwise/array_set.hpp"
#include "shardwise/error.hpp"

namespace shardwise {

/// What the opener knows of a set's source besides its arrays.
struct SetRemarks {
  std::vector<LeftOut> left_out{};
  /// Why comparing the set by name would pass over some of the source's arrays.
  std::optional<Error> objection{};
  /// Whether it is a folder of files, whose arrays are named after them.
  bool is_tree = false;
  /// Other names, each with its member's position. A folder's series also goes by the folder's
  /// path, so that it finds its match whatever its files are called.
  std::vector<std::pair<std::string, std::size_t>> aliases{};
  /// What a folder is beside a single array, or why it cannot stand there.
  std::variant<std::monostate, ArraySet, Error> as_one_array{};
};

}  // namespace shardwise
