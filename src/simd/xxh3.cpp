#include "simd/xxh3.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace shardwise::simd {

Uint128 xxh3_baseline(const void* bytes, std::size_t size) {
  const XXH128_hash_t value = XXH3_128bits(bytes, size);
  return Uint128{value.high64} << 64 | value.low64;
}

Uint128 xxh3(const void* bytes, std::size_t size) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return xxh3_avx2(bytes, size);
#endif
  return xxh3_baseline(bytes, size);
}

}  // namespace shardwise::simd
