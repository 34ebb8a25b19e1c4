#pragma once

#include <memory>

#include "storage/source.hpp"

namespace shardwise {

/// For a reader that goes from front to back in small steps: behind a network, each request brings
/// the next several steps. Any other source is returned as it is.
std::shared_ptr<const Source> read_ahead(std::shared_ptr<const Source> source);

}  // namespace shardwise
