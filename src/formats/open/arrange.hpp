#pragma once

#include <span>
#include <vector>

#include "formats/open/join.hpp"

namespace shardwise {

/// Whether files of this shape go end to end, as they do by default.
bool joins_rows(const OpenOptions& options, const Shape& shape);

/// As `join`, but along the axis that the options name, or stacked, and then cut to their `select`.
Array arrange(std::span<const Part> parts, std::vector<Header> headers, const OpenOptions& options,
              StoredAs stored_as);

}  // namespace shardwise
