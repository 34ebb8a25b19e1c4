#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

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

inline constexpr std::string_view control_name = "control";

/// One case of a sweep.
struct Variant {
  std::string name;
  Plan up, down;
  NamedMapping mapping{};

  [[nodiscard]] Layout layout() const { return {up, down, mapping.entries}; }
};

std::optional<std::string> broken_rule(const Variant& variant, const Sizes& sizes);

/// The published experiment's control. Where the sizes have no room for its grids, they shrink.
Variant default_control(const Sizes& sizes);

/// The published experiment's three lists, of which only the first has the control in it.
enum class CaseList { base, followup, confirm };

/// Each case is the control, but for what its name says.
std::vector<Variant> list_cases(CaseList list, const Variant& control, Index tiles);

inline constexpr std::string_view published_source =
    "Cycles on a Graphcore C600, as published by osmarks/ipu-stack in "
    "docs/MLP_LAYOUT_ALTERNATIVES.md at commit c4aacf7f. They were not measured here.";

inline constexpr Index published_control_cycles = 175'140;

/// The two differ for the eight transposes, of which only the best and the worst are published.
struct PublishedCycles {
  Index least, most;
};

/// Nothing unless that very layout was timed, at those very sizes.
std::optional<PublishedCycles> published_cycles(const Layout& layout, const Sizes& sizes);

}  // namespace shardwise::mlp
