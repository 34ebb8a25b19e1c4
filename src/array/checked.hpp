#pragma once

#include "array/check.hpp"

namespace shardwise {

/// The same array, whose reads throw `ErrorKind::damaged` once they have covered a shard that
/// disagrees with its checksum. So any view or cast on top of it is checked too.
Array checked(const Array& stored, Checksums checksums);

Array unpack_checked(Unpacker& in);

}  // namespace shardwise
