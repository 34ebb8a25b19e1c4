#pragma once

#include <string>
#include <vector>

#include "base/os/file.hpp"
#include "shardwise/execution.hpp"

// What all writers do on the way to a commit.

namespace shardwise::os {

/// Taken as a path, "s3://bucket/x" would make a folder called "s3:".
void require_local(const std::string& path);

/// Waits, touching `fresh`, until the file system's clock has moved on from the times of the files
/// that are about to go. Where it ticks in seconds, as on Lustre, a later file could otherwise get
/// the inode, the size and the time of one of them, and a reader would take it for the same file.
void outlast(const std::vector<std::string>& going, const std::string& fresh);

/// The last chance to cancel. Short work may have reported no progress at all until now.
void announce_commit(const Execution& execution);

}  // namespace shardwise::os
