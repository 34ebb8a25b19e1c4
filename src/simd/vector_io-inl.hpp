// Vector loads and stores at any address. Highway's own ask for the alignment of a lane.

// Highway's form of include guard, which lets the file in once for each target.
#if defined(SHARDWISE_KERNELS_VECTOR_IO_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SHARDWISE_KERNELS_VECTOR_IO_INL
#undef SHARDWISE_KERNELS_VECTOR_IO_INL
#else
#define SHARDWISE_KERNELS_VECTOR_IO_INL
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>

#include "simd/unaligned.hpp"

HWY_BEFORE_NAMESPACE();
namespace shardwise::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class D>
HWY_INLINE hn::Vec<D> load_vector(D d, const std::byte* from) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(d, load<hn::TFromD<D>>(from));
#else
  const hn::Repartition<std::uint8_t, D> bytes;
  return hn::BitCast(d, hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(from)));
#endif
}

template <class D>
HWY_INLINE void store_vector(hn::Vec<D> vector, D /*d*/, std::byte* to) {
#if HWY_TARGET == HWY_SCALAR
  store(hn::GetLane(vector), to);
#else
  const hn::Repartition<std::uint8_t, D> bytes;
  hn::StoreU(hn::BitCast(bytes, vector), bytes, reinterpret_cast<std::uint8_t*>(to));
#endif
}

}  // namespace shardwise::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
