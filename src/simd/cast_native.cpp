// Casts between the types that C++ has, as plain loops compiled once for the baseline CPU.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "simd/cast_step.hpp"
#include "simd/unaligned.hpp"

namespace shardwise::simd {
namespace {

/// A file may hold any byte in a bool. NumPy takes all but zero as true.
template <class T>
T load_value(const std::byte* from) {
  if constexpr (std::is_same_v<T, bool>) {
    return *from != std::byte{0};
  } else {
    return load<T>(from);
  }
}

/// Whether `Integer` can hold the value once it is truncated. An int, so that loops use vectors.
template <class Integer, class Real>
int fits(Real value) {
  using Limits = std::numeric_limits<Integer>;
  constexpr auto lowest = static_cast<Real>(Limits::min());
  constexpr auto past_highest = 2 * static_cast<Real>(std::uint64_t{1} << (Limits::digits - 1));
  // `lowest - 1` may round to `lowest`, but this difference is exact wherever it is near -1.
  return static_cast<int>(value - lowest > -1) & static_cast<int>(value < past_highest);
}

template <class From, class To>
Converted real_to_integer(const std::byte* __restrict in, std::byte* __restrict out,
                          std::size_t count) {
  const auto value = [in](std::size_t i) { return load<From>(in + i * sizeof(From)); };
  // With no branch and no early exit, the compiler can use vectors.
  int all_fit = 1;
  for (std::size_t i = 0; i < count; ++i) all_fit &= fits<To>(value(i));
  if (all_fit != 0) {
    for (std::size_t i = 0; i < count; ++i) store(static_cast<To>(value(i)), out + i * sizeof(To));
    return {count, false};
  }

  using Register = std::conditional_t<sizeof(To) == 8, std::int64_t, std::int32_t>;
  bool wrapped = false;
  for (std::size_t i = 0; i < count; ++i) {
    if (fits<To>(value(i)) != 0) {
      store(static_cast<To>(value(i)), out + i * sizeof(To));
    } else if (fits<Register>(value(i)) != 0) {
      store(static_cast<To>(static_cast<Register>(value(i))), out + i * sizeof(To));
      wrapped = true;
    } else {
      return {i, wrapped};
    }
  }
  return {count, wrapped};
}

template <class From, class To>
Converted integer_to_integer(const std::byte* __restrict in, std::byte* __restrict out,
                             std::size_t count) {
  // The values that both types hold are a run whose length is a power of two. So they all lie in it
  // just when no distance from its start has a higher bit.
  using Bits = std::make_unsigned_t<From>;
  constexpr int digits =
      std::min(std::numeric_limits<From>::digits, std::numeric_limits<To>::digits);
  constexpr auto highest = static_cast<Bits>(~std::uint64_t{0} >> (64 - digits));
  constexpr auto lowest =
      static_cast<Bits>(std::is_signed_v<From> && std::is_signed_v<To> ? ~highest : 0);
  Bits distances = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const auto value = load<From>(in + i * sizeof(From));
    distances |= static_cast<Bits>(static_cast<Bits>(value) - lowest);
    store(static_cast<To>(value), out + i * sizeof(To));
  }
  return {count, distances > static_cast<Bits>(highest - lowest)};
}

/// No integer is too large for a float, nor any value for a type that is at least as wide.
template <class From, class To>
bool became_infinite(From value, To result) {
  if constexpr (std::is_floating_point_v<From> && std::is_floating_point_v<To> &&
                sizeof(To) < sizeof(From)) {
    return std::isinf(result) && !std::isinf(value);
  } else {
    return false;
  }
}

template <class T>
constexpr bool is_integer = std::is_integral_v<T> && !std::is_same_v<T, bool>;

template <class From, class To>
Converted convert(const std::byte* __restrict in, std::byte* __restrict out, std::size_t count) {
  if constexpr (std::is_floating_point_v<From> && is_integer<To>) {
    return real_to_integer<From, To>(in, out, count);
  } else if constexpr (is_integer<From> && is_integer<To>) {
    return integer_to_integer<From, To>(in, out, count);
  } else {
    bool overflowed = false;
    for (std::size_t i = 0; i < count; ++i) {
      const auto value = load_value<From>(in + i * sizeof(From));
      const auto result = static_cast<To>(value);
      store(result, out + i * sizeof(To));
      if (became_infinite(value, result)) overflowed = true;
    }
    return {count, overflowed};
  }
}

template <class Integer>
double round_to_odd(Integer value) {
  const auto bits = static_cast<std::uint64_t>(value);
  const auto nearest = static_cast<double>(value);
  if (std::abs(nearest) < 0x1p53) return nearest;
  // Folding 11 bits into the one above leaves at most 53. In two's complement this also picks the
  // odd neighbour of a negative number.
  constexpr std::uint64_t dropped = 0x7ff;
  return static_cast<double>(
      static_cast<Integer>((bits | ((bits & dropped) + dropped)) & ~dropped));
}

double round_to_odd(long double value) {
  const auto nearest = static_cast<double>(value);
  const auto bits = std::bit_cast<std::uint64_t>(nearest);
  if (nearest == value || !std::isfinite(nearest) || bits % 2 == 1) return nearest;
  return std::bit_cast<double>(std::abs(nearest) < std::abs(value) ? bits + 1 : bits - 1);
}

template <class From>
Converted convert_to_odd(const std::byte* in, std::byte* out, std::size_t count) {
  bool overflowed = false;
  for (std::size_t i = 0; i < count; ++i) {
    const auto value = load<From>(in + i * sizeof(From));
    const double result = round_to_odd(value);
    store(result, out + i * sizeof(double));
    if (became_infinite(value, result)) overflowed = true;
  }
  return {count, overflowed};
}

/// Calls `choose` with a value of the C++ type for `scalar`, if there is one.
template <class Choose>
CastStep with_native_type(Scalar scalar, Choose choose) {
  switch (scalar) {
    case Scalar::boolean:
      return choose(bool{});
    case Scalar::int8:
      return choose(std::int8_t{});
    case Scalar::int16:
      return choose(std::int16_t{});
    case Scalar::int32:
      return choose(std::int32_t{});
    case Scalar::int64:
      return choose(std::int64_t{});
    case Scalar::uint8:
      return choose(std::uint8_t{});
    case Scalar::uint16:
      return choose(std::uint16_t{});
    case Scalar::uint32:
      return choose(std::uint32_t{});
    case Scalar::uint64:
      return choose(std::uint64_t{});
    case Scalar::float32:
      return choose(0.0F);
    case Scalar::float64:
      return choose(0.0);
    case Scalar::long_double:
      return choose(0.0L);
    default:
      return nullptr;
  }
}

}  // namespace

CastStep native_step(Scalar from, Scalar to) {
  return with_native_type(from, [to]<class From>(From) {
    return with_native_type(to, []<class To>(To) -> CastStep { return convert<From, To>; });
  });
}

CastStep round_to_odd_step(Scalar from) {
  switch (from) {
    case Scalar::int64:
      return convert_to_odd<std::int64_t>;
    case Scalar::uint64:
      return convert_to_odd<std::uint64_t>;
    case Scalar::long_double:
      return convert_to_odd<long double>;
    default:
      return nullptr;
  }
}

}  // namespace shardwise::simd
