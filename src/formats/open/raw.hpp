#pragma once

#include "formats/open/opener.hpp"

// Files that have no header: `OpenOptions::raw`, `row_shape` and `offset` stand for one.

namespace shardwise {

/// Appends the location's files, whatever they are called.
void choose_raw(Opener& opener, const Location& location, Choice& choice);

/// Throws unless the file holds whole rows, or if it is in a format that would be misread.
Header raw_header(const Places& places, const Location& file, const OpenOptions& options,
                  const Task& task);

}  // namespace shardwise
