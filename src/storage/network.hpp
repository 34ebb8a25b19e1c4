#pragma once

#include <cstdint>

#include "base/arithmetic.hpp"
#include "shardwise/execution.hpp"

// What suits a source that is behind a network.

namespace shardwise {

/// A request waits a round trip and takes no processor, so this many pay on any machine.
inline constexpr unsigned remote_workers = 16;
/// Enough for the transfer to outlast the round trip, and for a quota of requests to go far.
inline constexpr std::uint64_t remote_read_bytes = 4 * MiB;

/// A number of threads that the user chose is kept.
inline Execution with_workers(Execution execution, bool remote) {
  if (remote && execution.threads == 0) execution.threads = remote_workers;
  return execution;
}

}  // namespace shardwise
