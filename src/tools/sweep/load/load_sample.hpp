#pragma once

#include <optional>
#include <string>
#include <vector>

#include "shardwise/execution.hpp"
#include "shardwise/open.hpp"

// One timed load, from a page cache in a known state.

namespace shardwise {

enum class Cache { warm, cold };

/// The files that hold a local array, each once. An archive is one file.
std::vector<std::string> files_of(const Array& array);

struct LoadSample {
  /// From opening to loaded.
  double seconds = 0;
  /// Of what was loaded.
  std::string digest{};
  std::optional<std::uint64_t> bytes_from_storage{};
};

/// Throws if the cache is seen not to be as it was asked for.
LoadSample sample_load(const std::string& source, const OpenOptions& options,
                       const LoadSettings& settings, Cache cache);

}  // namespace shardwise
