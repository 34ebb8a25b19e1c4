// Casts between the types that C++ has, as plain loops compiled once for the baseline CPU.

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "kernels/cast_step.hpp"
#include "kernels/unaligned.hpp"

namespace shardwise::kernels {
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

/// The number of values, from the first on, that `Integer` can hold once they are truncated.
template <class Integer, class Real>
std::size_t count_fitting(const std::byte* in, std::size_t count) {
  using Limits = std::numeric_limits<Integer>;
  constexpr auto lowest = static_cast<Real>(Limits::min());
  constexpr auto past_highest = 2 * static_cast<Real>(std::uint64_t{1} << (Limits::digits - 1));
  const auto fits = [in](std::size_t i) {
    const auto value = load<Real>(in + i * sizeof(Real));
    // `lowest - 1` may round to `lowest`, but this difference is exact wherever it is near -1.
    return static_cast<int>(value - lowest > -1) & static_cast<int>(value < past_highest);
  };

  // With no branch and no early exit, the compiler can use vectors.
  int all_fit = 1;
  for (std::size_t i = 0; i < count; ++i) all_fit &= fits(i);
  if (all_fit != 0) return count;
  std::size_t first = 0;
  while (first < count && fits(first) != 0) ++first;
  return first;
}

template <class From, class To>
std::size_t convert(const std::byte* __restrict in, std::byte* __restrict out, std::size_t count) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    count = count_fitting<To, From>(in, count);
  }
  for (std::size_t i = 0; i < count; ++i) {
    store(static_cast<To>(load_value<From>(in + i * sizeof(From))), out + i * sizeof(To));
  }
  return count;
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
std::size_t convert_to_odd(const std::byte* in, std::byte* out, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    store(round_to_odd(load<From>(in + i * sizeof(From))), out + i * sizeof(double));
  }
  return count;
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

}  // namespace shardwise::kernels
