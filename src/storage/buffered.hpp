#pragma once

#include <memory>

#include "storage/source.hpp"

namespace shardwise {

/// For a reader that goes from front to back in small steps: behind a network, each request brings
/// the next several steps. Any other source is returned as it is.
std::shared_ptr<const Source> read_ahead(std::shared_ptr<const Source> source);

/// For a reader that jumps all over a source. If seeking is not cheap, the first read copies all of
/// it into memory, where it stays until the thread moves on to another such source. Any other
/// source is returned as it is.
std::shared_ptr<const Source> held_whole(std::shared_ptr<const Source> source);

}  // namespace shardwise
