// Picks the route of a cast. Pairs with a loop of their own take it. The others go through float32
// or float64, in blocks that stay in the L1 cache, by a first step that cannot change the result.

#include "simd/cast.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/fail.hpp"
#include "base/scalars.hpp"
#include "simd/cast_step.hpp"

namespace shardwise::simd {
namespace {

constexpr std::size_t block_bytes = 8192;

bool is_complex(Scalar scalar) noexcept { return part_of(scalar) != scalar; }

bool is_integer(Scalar scalar) { return info(scalar).letter == 'i' || info(scalar).letter == 'u'; }

std::size_t size_of(Scalar scalar) { return info(scalar).size; }

CastStep direct_step(Scalar from, Scalar to) {
  const CastStep step = vector_step(from, to);
  return step != nullptr ? step : native_step(from, to);
}

struct Detour {
  Scalar via;
  CastStep first_step;
};

/// For a pair with no direct step, which means that one of the two is a float of 8 or 16 bits.
Detour detour(Scalar from, Scalar to) {
  // Every value of 8 or 16 bits is exact in float32, and every integer too large to be so overflows
  // float16. A long double is rounded twice on its way to float16, because NumPy does that.
  if (size_of(from) <= 2 || to == Scalar::float16) {
    return {Scalar::float32, direct_step(from, Scalar::float32)};
  }
  // ml_dtypes rounds only once. Integers of 32 bits are exact in float64.
  const CastStep to_odd = round_to_odd_step(from);
  return {Scalar::float64, to_odd != nullptr ? to_odd : direct_step(from, Scalar::float64)};
}

Converted cast_real(Scalar from, const std::byte* in, Scalar to, std::byte* out,
                    std::size_t count) {
  if (from == to) {
    std::memcpy(out, in, count * size_of(from));
    return {count, false};
  }
  if (const CastStep step = direct_step(from, to)) return step(in, out, count);

  const auto [via, first_step] = detour(from, to);
  const CastStep second_step = direct_step(via, to);
  const std::size_t in_size = size_of(from);
  const std::size_t out_size = size_of(to);
  const std::size_t block_items = block_bytes / size_of(via);
  alignas(64) std::array<std::byte, block_bytes> block;
  bool overflowed = false;
  for (std::size_t done = 0; done < count; done += block_items) {
    const std::size_t items = std::min(block_items, count - done);
    const Converted first = first_step(in + done * in_size, block.data(), items);
    const Converted second = second_step(block.data(), out + done * out_size, items);
    overflowed = overflowed || first.overflowed || second.overflowed;
    if (second.count != items) return {done + second.count, overflowed};
  }
  return {count, overflowed};
}

template <std::size_t part_size>
Converted cast_real_to_complex(Scalar from, const std::byte* in, Scalar part, std::byte* out,
                               std::size_t count) {
  constexpr std::size_t block_items = block_bytes / part_size;
  const std::size_t in_size = size_of(from);
  alignas(64) std::array<std::byte, block_bytes> block;
  bool overflowed = false;
  for (std::size_t done = 0; done < count; done += block_items) {
    const std::size_t items = std::min(block_items, count - done);
    overflowed |= cast_real(from, in + done * in_size, part, block.data(), items).overflowed;
    for (std::size_t i = 0; i < items; ++i, out += 2 * part_size) {
      std::memcpy(out, block.data() + i * part_size, part_size);
      std::memset(out + part_size, 0, part_size);
    }
  }
  return {count, overflowed};
}

Converted convert(Scalar from, const std::byte* in, Scalar to, std::byte* out, std::size_t count) {
  if (!can_cast(from, to)) fail("Cannot cast {} to {}.", info(from).name, info(to).name);
  if (count == 0) return {0, false};
  if (!is_complex(to)) return cast_real(from, in, to, out, count);

  const Scalar part = part_of(to);
  if (is_complex(from)) {
    return {count, cast_real(part_of(from), in, part, out, 2 * count).overflowed};
  }
  if (part == Scalar::float32) {
    return cast_real_to_complex<sizeof(float)>(from, in, part, out, count);
  }
  if (part == Scalar::float64) {
    return cast_real_to_complex<sizeof(double)>(from, in, part, out, count);
  }
  return cast_real_to_complex<sizeof(long double)>(from, in, part, out, count);
}

/// Looks at what `convert` wrote, beside what it read. A long double holds either exactly.
std::size_t first_overflow(Scalar from, const std::byte* in, Scalar to, const std::byte* out,
                           std::size_t count) {
  constexpr std::size_t block_items = 256;
  using Block = std::array<long double, 2 * block_items>;
  const std::size_t parts = is_complex(to) ? 2 : 1;
  const Scalar wide = is_complex(to) ? Scalar::complex_long_double : Scalar::long_double;
  Block before{};
  Block after{};
  for (std::size_t done = 0; done < count; done += block_items) {
    const std::size_t items = std::min(block_items, count - done);
    convert(from, in + done * size_of(from), wide, reinterpret_cast<std::byte*>(&before), items);
    convert(to, out + done * size_of(to), wide, reinterpret_cast<std::byte*>(&after), items);
    for (std::size_t i = 0; i < items * parts; ++i) {
      const bool overflowed = is_integer(to) ? std::trunc(before[i]) != after[i]
                                             : std::isfinite(before[i]) && !std::isfinite(after[i]);
      if (overflowed) return done + i / parts;
    }
  }
  return count;
}

/// The largest finite value of a real type.
long double largest(Scalar scalar) {
  switch (scalar) {
    case Scalar::boolean:
      return 1;
    case Scalar::float8_e4m3fn:
      return 448;
    case Scalar::float8_e5m2:
      return 57344;
    case Scalar::float16:
      return 65504;
    case Scalar::bfloat16:
      return 0x1.fep127L;
    case Scalar::float32:
      return std::numeric_limits<float>::max();
    case Scalar::float64:
      return std::numeric_limits<double>::max();
    case Scalar::long_double:
      return std::numeric_limits<long double>::max();
    default:
      const int sign_bits = info(scalar).letter == 'i' ? 1 : 0;
      return std::ldexp(1.0L, 8 * static_cast<int>(size_of(scalar)) - sign_bits) - 1;
  }
}

bool is_float_to_integer(Scalar from, Scalar to) {
  return is_integer(to) && !is_integer(from) && from != Scalar::boolean;
}

}  // namespace

bool can_cast(Scalar from, Scalar to) noexcept {
  return from != Scalar::opaque && to != Scalar::opaque && (is_complex(to) || !is_complex(from));
}

bool can_overflow(Scalar from, Scalar to) {
  if (to == Scalar::boolean) return false;
  return is_float_to_integer(from, to) || (info(from).letter == 'i' && info(to).letter == 'u') ||
         largest(part_of(from)) > largest(part_of(to));
}

std::size_t cast(Scalar from, const std::byte* in, Scalar to, std::byte* out, std::size_t count) {
  return is_float_to_integer(from, to) ? cast_checked(from, in, to, out, count)
                                       : cast_wrapping(from, in, to, out, count);
}

std::size_t cast_checked(Scalar from, const std::byte* in, Scalar to, std::byte* out,
                         std::size_t count) {
  const Converted done = convert(from, in, to, out, count);
  return done.overflowed ? first_overflow(from, in, to, out, done.count) : done.count;
}

std::size_t cast_wrapping(Scalar from, const std::byte* in, Scalar to, std::byte* out,
                          std::size_t count) {
  return convert(from, in, to, out, count).count;
}

}  // namespace shardwise::simd
