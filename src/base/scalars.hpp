#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "shardwise/dtype.hpp"

namespace shardwise {

struct ScalarInfo {
  Scalar scalar;
  std::string_view name;
  /// The letter of its .npy type string. 'V' marks the types that NumPy itself lacks.
  char letter;
  std::size_t size;
};

/// In the order of the enumeration.
inline constexpr auto scalars = std::to_array<ScalarInfo>({
    {Scalar::opaque, "opaque", 'V', 0},
    {Scalar::boolean, "bool", 'b', 1},
    {Scalar::int8, "int8", 'i', 1},
    {Scalar::int16, "int16", 'i', 2},
    {Scalar::int32, "int32", 'i', 4},
    {Scalar::int64, "int64", 'i', 8},
    {Scalar::uint8, "uint8", 'u', 1},
    {Scalar::uint16, "uint16", 'u', 2},
    {Scalar::uint32, "uint32", 'u', 4},
    {Scalar::uint64, "uint64", 'u', 8},
    {Scalar::float8_e4m3fn, "float8_e4m3fn", 'V', 1},
    {Scalar::float8_e5m2, "float8_e5m2", 'V', 1},
    {Scalar::float16, "float16", 'f', 2},
    {Scalar::bfloat16, "bfloat16", 'V', 2},
    {Scalar::float32, "float32", 'f', 4},
    {Scalar::float64, "float64", 'f', 8},
    {Scalar::long_double, "longdouble", 'f', sizeof(long double)},
    {Scalar::complex64, "complex64", 'c', 8},
    {Scalar::complex128, "complex128", 'c', 16},
    {Scalar::complex_long_double, "clongdouble", 'c', 2 * sizeof(long double)},
});

constexpr const ScalarInfo& info(Scalar scalar) {
  return scalars.at(static_cast<std::size_t>(scalar));
}

/// The type of a complex number's two parts. Any other type is its own.
constexpr Scalar part_of(Scalar scalar) noexcept {
  switch (scalar) {
    case Scalar::complex64:
      return Scalar::float32;
    case Scalar::complex128:
      return Scalar::float64;
    case Scalar::complex_long_double:
      return Scalar::long_double;
    default:
      return scalar;
  }
}

}  // namespace shardwise
