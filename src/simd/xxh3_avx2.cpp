// xxHash picks its instructions when it is compiled, so this file alone is built with -mavx2. It
// must include nothing that has inline functions, which the linker could give to other files.

#include "simd/xxh3.hpp"

#ifdef __x86_64__
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace shardwise::simd {

Uint128 xxh3_avx2(const void* bytes, std::size_t size) {
  const XXH128_hash_t value = XXH3_128bits(bytes, size);
  return Uint128{value.high64} << 64 | value.low64;
}

}  // namespace shardwise::simd
#endif
