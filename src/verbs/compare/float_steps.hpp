#pragma once

#include <cstdint>
#include <optional>

#include "shardwise/dtype.hpp"

namespace shardwise {

/// The values of a float type as a ladder, which here goes on past the largest finite one.
struct FloatSteps {
  Scalar scalar;
  int digits;
  int min_exponent;
  /// The bits of the largest finite value.
  std::uint64_t largest;

  /// Of a float type, or of a complex type's parts.
  static std::optional<FloatSteps> of(Scalar scalar);
  static std::optional<FloatSteps> of_less_precise(Scalar a, Scalar b);

  /// The steps between the nearest rungs, up to 2**64 - 1.
  [[nodiscard]] std::uint64_t between(long double a, long double b) const;
  /// How far `from` still is from `to` after so many steps towards it.
  [[nodiscard]] long double left_after(std::uint64_t steps, long double from, long double to) const;
};

}  // namespace shardwise
