#pragma once

#include "core/array_impl.hpp"

namespace shardwise {

/// The same array, with the digest that was recorded when it was saved.
Array with_record(const Array& array, DigestRecord record);

}  // namespace shardwise
