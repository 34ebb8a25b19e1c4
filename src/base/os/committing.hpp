#pragma once

#include <string>
#include <vector>

#include "base/os/file.hpp"
#include "shardwise/execution.hpp"

// What all writers do on the way to a commit.

namespace shardwise::os {

/// Taken as a path, "s3://bucket/x" would make a folder called "s3:".
void require_local(const std::string& path);

/// Touches `fresh` until its time differs from those of the files in `going`, which are about to be
/// removed. Where times are in whole seconds, as on Lustre, a new file could otherwise get the
/// inode, the size and the time of an old one, and a reader would take it for the same file.
void wait_for_new_timestamp(const std::vector<std::string>& going, const std::string& fresh);

/// The last chance to cancel. Short work may have reported no progress at all until now.
void announce_commit(const Execution& execution);

}  // namespace shardwise::os
