// A block is two 64-bit halves, each with its first word in the low bits. The top 52 bits of a half
// give a uniform draw u in (0, 1), and its lowest bits give signs.
//
//   Laplace: each half gives -log(u), negated if its bit 0 is set.
//   Normal:  Box-Muller. The first half gives the radius sqrt(-2 log(u)). The second gives the
//            angle, (u - 1/2) pi / 2 plus as many quarter turns as its bits 0 and 1 say. The sine
//            comes first.

#include <algorithm>
#include <cstddef>
#include <numbers>

#include "random/philox.hpp"
#include "simd/highway_config.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "random/philox_fill.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/elementary-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace shardwise::HWY_NAMESPACE {
namespace {

using namespace simd::HWY_NAMESPACE;

constexpr std::size_t lanes = hn::MaxLanes(RealTag());
/// Each stage is one long chain of dependent operations. Running it on several vectors before the
/// next stage lets the processor overlap them.
constexpr std::size_t vectors = 4;
constexpr std::size_t batch_size = 2 * lanes * vectors;

struct Blocks {
  std::array<Words, vectors> first, second;
};

/// The whole product of the low 32 bits of each lane with `factor`.
HWY_INLINE Words multiply_low(Words value, std::uint32_t factor) {
#if HWY_TARGET == HWY_SCALAR
  return words((hn::GetLane(value) & 0xFFFFFFFF) * factor);
#else
  const hn::Repartition<std::uint32_t, WordTag> halves;
  return hn::MulEven(hn::BitCast(halves, value), hn::Set(halves, factor));
#endif
}

/// `philox4x32` of consecutive counters. Until the end, the high half of each lane holds leftovers.
HWY_INLINE Blocks make_blocks(const PhiloxStream& stream, std::size_t first_block) {
  std::array<std::array<Words, 4>, vectors> counters{};
  for (std::size_t i = 0; i < vectors; ++i) {
    counters[i] = {hn::Iota(WordTag(), 0) + words(stream.counter[0] + first_block + i * lanes),
                   words(stream.counter[1]), words(stream.counter[2]), words(stream.counter[3])};
  }
  std::array<std::uint32_t, 2> key = stream.key;
  for (int round = 0; round < philox_rounds; ++round) {
    for (auto& counter : counters) {
      const Words p = multiply_low(counter[0], philox_multipliers[0]);
      const Words q = multiply_low(counter[2], philox_multipliers[1]);
      counter = {hn::ShiftRight<32>(q) ^ counter[1] ^ words(key[0]), q,
                 hn::ShiftRight<32>(p) ^ counter[3] ^ words(key[1]), p};
    }
    key[0] += philox_key_steps[0];
    key[1] += philox_key_steps[1];
  }
  Blocks blocks{};
  for (std::size_t i = 0; i < vectors; ++i) {
    blocks.first[i] = (counters[i][0] & words(0xFFFFFFFF)) | hn::ShiftLeft<32>(counters[i][1]);
    blocks.second[i] = (counters[i][2] & words(0xFFFFFFFF)) | hn::ShiftLeft<32>(counters[i][3]);
  }
  return blocks;
}

/// (top 52 bits + 1/2) / 2^52, exactly.
HWY_INLINE Reals open_unit(Words bits) {
  return as_reals(hn::ShiftRight<12>(bits) | as_words(reals(1))) - reals(1 - 0x1p-53);
}

void normal_batch(const Blocks& blocks, double scale, double* out) {
  std::array<Reals, vectors> radii{};
  for (std::size_t i = 0; i < vectors; ++i) radii[i] = logarithm(open_unit(blocks.first[i]));
  for (std::size_t i = 0; i < vectors; ++i) {
    const Reals radius = hn::Sqrt(reals(-2) * radii[i]) * reals(scale);
    const Reals rest = (open_unit(blocks.second[i]) - reals(0.5)) * reals(std::numbers::pi / 2);
    const Angle angle = make_angle(blocks.second[i], rest);
    hn::StoreInterleaved2(radius * sine_of(angle), radius * sine_of(angle, 1), RealTag(),
                          out + 2 * lanes * i);
  }
}

HWY_INLINE Reals laplace_of(Words bits, double scale) {
  return as_reals(as_words(logarithm(open_unit(bits)) * reals(-scale)) ^ hn::ShiftLeft<63>(bits));
}

void laplace_batch(const Blocks& blocks, double scale, double* out) {
  for (std::size_t i = 0; i < vectors; ++i) {
    hn::StoreInterleaved2(laplace_of(blocks.first[i], scale), laplace_of(blocks.second[i], scale),
                          RealTag(), out + 2 * lanes * i);
  }
}

template <void (*make_batch)(const Blocks&, double, double*)>
void fill(const PhiloxStream& stream, double scale, std::span<double> out) {
  std::array<double, batch_size> last;
  for (std::size_t done = 0; done < out.size(); done += batch_size) {
    const bool is_whole = out.size() - done >= batch_size;
    make_batch(make_blocks(stream, done / 2), scale, is_whole ? &out[done] : last.data());
    if (!is_whole) std::copy_n(last.begin(), out.size() - done, &out[done]);
  }
}

void normals(const PhiloxStream& stream, double scale, std::span<double> out) {
  fill<normal_batch>(stream, scale, out);
}

void laplaces(const PhiloxStream& stream, double scale, std::span<double> out) {
  fill<laplace_batch>(stream, scale, out);
}

}  // namespace
}  // namespace shardwise::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwise {

HWY_EXPORT(normals);
HWY_EXPORT(laplaces);

void fill_normal(const PhiloxStream& stream, double scale, std::span<double> out) {
  HWY_DYNAMIC_DISPATCH(normals)(stream, scale, out);
}

void fill_laplace(const PhiloxStream& stream, double scale, std::span<double> out) {
  HWY_DYNAMIC_DISPATCH(laplaces)(stream, scale, out);
}

}  // namespace shardwise
#endif
