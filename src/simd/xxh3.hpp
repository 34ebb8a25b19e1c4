#pragma once

#include <cstddef>

namespace shardwise {

__extension__ using Uint128 = unsigned __int128;

namespace simd {

/// 128-bit XXH3 with no seed.
Uint128 xxh3(const void* bytes, std::size_t size);

// What `xxh3` chooses from. Only x86-64 has the second.
Uint128 xxh3_baseline(const void* bytes, std::size_t size);
Uint128 xxh3_avx2(const void* bytes, std::size_t size);

}  // namespace simd
}  // namespace shardwise
