#pragma once

#include <optional>
#include <string>

#include "base/json.hpp"
#include "tools/sweep/mlp/plan.hpp"

namespace shardwise::mlp {

/// A mapping, and what a report calls it.
struct NamedMapping {
  /// "identity", "transpose(4)", "block(92, 2)" or "listed"
  std::string name = "identity";
  /// Empty for the identity, however it was given.
  Mapping entries{};
  /// The rule that a formula breaks at this number of tiles.
  std::optional<std::string> rejection{};

  [[nodiscard]] bool is_listed() const { return name == "listed"; }
};

/// Reads the tiles as rows of `width`, and lays them out by columns.
NamedMapping transposed(Index width, Index tiles);
/// The same within each whole block of tiles. Those that are left over stay in place.
NamedMapping blocked(Index block, Index width, Index tiles);

/// From a list, or from a text that is "identity", a formula, a JSON list, or the path from
/// `folder` to a file that holds one. Throws if a list is not a permutation.
NamedMapping read_mapping(const Json& given, const std::string& folder, Index tiles);

}  // namespace shardwise::mlp
