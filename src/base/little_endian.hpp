#pragma once

#include <bit>
#include <cstring>

namespace shardwise {

static_assert(std::endian::native == std::endian::little, "only little-endian hosts are supported");

template <class Integer>
Integer load_little_endian(const void* bytes) {
  Integer value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

}  // namespace shardwise
