#pragma once

#include <span>
#include <string>

#include "base/os/file.hpp"
#include "storage/source.hpp"

// The ways to read a file other than pread.

namespace shardwise {

/// Throws if the file system has no such reads. `name` is for that message.
os::File open_for_uncached_reads(const std::string& path, const std::string& name);

/// These are false if the file does not have all the bytes.
[[nodiscard]] bool read_uncached(const os::File& file, std::span<const ByteRequest> requests);
[[nodiscard]] bool read_mapped(const os::File& file, std::span<const ByteRequest> requests);

}  // namespace shardwise
