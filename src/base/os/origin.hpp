#pragma once

namespace shardwise::os {

/// Whether this program looks for its libraries through `$ORIGIN`, as it does in a wheel. A copy of
/// it in another folder would not find them.
bool needs_own_folder();

}  // namespace shardwise::os
