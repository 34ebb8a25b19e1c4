#pragma once

#include "report/markup.hpp"
#include "shardwise/compare.hpp"

namespace shardwise::charts {

/// Where in the array the errors lie. Nothing if it has no map.
Markup draw_map(const ArrayComparison& array);
/// The colours of maps, for the page's stylesheet.
Markup map_style();

}  // namespace shardwise::charts
