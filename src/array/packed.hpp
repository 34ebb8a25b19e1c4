#pragma once

#include <memory>

#include "array/stored.hpp"
#include "base/packing.hpp"

// Handing an opened array to another process, which then reads no header. The files must be the
// same there, and each read checks that they are.

namespace shardwise {

std::shared_ptr<const Source> unpack_source(Unpacker& in);

void pack_stored(Packer& out, const Stored& stored);
Stored unpack_stored(Unpacker& in);

/// What `Array::Impl::pack` wrote. It has the whole spec, but only the needed part can be read.
Array unpack_array(Unpacker& in);

// What follows the tag of each of these views. They are defined beside them.
Array unpack_strided(Unpacker& in);
Array unpack_take(Unpacker& in);
Array unpack_cast(Unpacker& in);
Array unpack_capped(Unpacker& in);
Array unpack_slabs(Unpacker& in);
Array unpack_read_ahead(Unpacker& in);

}  // namespace shardwise
