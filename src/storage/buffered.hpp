#pragma once

#include <memory>
#include <vector>

#include "storage/source.hpp"

namespace shardwise {

/// For a reader that goes from front to back in small steps: behind a network, each request brings
/// the next several steps. Any other source is returned as it is.
std::shared_ptr<const Source> read_ahead(std::shared_ptr<const Source> source);

/// For a reader that jumps all over a source. If seeking is not cheap, the first read copies all of
/// it into memory, where it stays until the thread moves on to another such source. Any other
/// source is returned as it is.
std::shared_ptr<const Source> held_whole(std::shared_ptr<const Source> source);

/// For a reader of many small headers. The ranges are read now, in one batch, and a later read that
/// lies within them comes from memory. They may overlap, and reach past the source's end.
std::shared_ptr<const Source> prefetched(std::shared_ptr<const Source> source,
                                         std::vector<ByteRange> ranges, const Task& task);

}  // namespace shardwise
