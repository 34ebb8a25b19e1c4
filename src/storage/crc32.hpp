#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace shardwise {

/// The CRC-32 of zip and gzip, of whatever had `crc` and then of these bytes.
std::uint32_t extend_crc32(std::uint32_t crc, std::span<const std::byte> bytes);

}  // namespace shardwise
