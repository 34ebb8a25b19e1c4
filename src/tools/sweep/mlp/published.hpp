#pragma once

#include <optional>
#include <string_view>

#include "tools/sweep/mlp/plan.hpp"

namespace shardwise::mlp {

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
