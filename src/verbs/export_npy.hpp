#pragma once

#include "base/os/publication.hpp"
#include "shardwise/array.hpp"
#include "shardwise/execution.hpp"

namespace shardwise {

/// Writes the array as one ordinary .npy file, which appears or is replaced only when complete.
void export_npy(const Array& array, os::PendingFile& file, const Execution& execution);

}  // namespace shardwise
