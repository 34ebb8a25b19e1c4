#include "verbs/compare/float_steps.hpp"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

#include "base/scalars.hpp"

namespace shardwise {
namespace {

__extension__ using Rung = __int128;
__extension__ using Distance = unsigned __int128;

constexpr auto formats = std::to_array<FloatSteps>({
    {Scalar::float8_e5m2, 3, -14, 0x7B},
    {Scalar::float8_e4m3fn, 4, -6, 0x7E},
    {Scalar::bfloat16, 8, -126, 0x7F7F},
    {Scalar::float16, 11, -14, 0x7BFF},
    {Scalar::float32, 24, -126, 0x7F7F'FFFF},
    {Scalar::float64, 53, -1022, 0x7FEF'FFFF'FFFF'FFFF},
    {Scalar::long_double, LDBL_MANT_DIG, LDBL_MIN_EXP - 1, 0},
});

Rung rung_of(const FloatSteps& format, long double value) {
  if (value == 0) return 0;
  const int exponent = std::max(std::ilogb(value), format.min_exponent);
  const Rung rung =
      (Rung{exponent - format.min_exponent} << (format.digits - 1)) +
      static_cast<Rung>(std::rint(std::ldexp(std::abs(value), format.digits - 1 - exponent)));
  return value < 0 ? -rung : rung;
}

long double value_of(const FloatSteps& format, Rung rung) {
  if (rung < 0) return -value_of(format, -rung);
  const int above = std::max(0, static_cast<int>(rung >> (format.digits - 1)) - 1);
  return std::ldexp(static_cast<long double>(rung - (Rung{above} << (format.digits - 1))),
                    format.min_exponent + above - (format.digits - 1));
}

Distance distance(Rung a, Rung b) {
  return static_cast<Distance>(std::max(a, b)) - static_cast<Distance>(std::min(a, b));
}

}  // namespace

std::optional<FloatSteps> FloatSteps::of(Scalar scalar) {
  const auto* found = std::ranges::find(formats, part_of(scalar), &FloatSteps::scalar);
  return found == formats.end() ? std::nullopt : std::optional(*found);
}

std::optional<FloatSteps> FloatSteps::of_less_precise(Scalar a, Scalar b) {
  const auto first = of(a);
  const auto second = of(b);
  return !second || (first && first->digits <= second->digits) ? first : second;
}

std::uint64_t FloatSteps::between(long double a, long double b) const {
  if (a == b) return 0;
  return static_cast<std::uint64_t>(
      std::min<Distance>(distance(rung_of(*this, a), rung_of(*this, b)), UINT64_MAX));
}

long double FloatSteps::left_after(std::uint64_t steps, long double from, long double to) const {
  const Rung start = rung_of(*this, from);
  const Rung end = rung_of(*this, to);
  if (distance(start, end) <= steps) return 0;
  return std::abs(value_of(*this, start < end ? start + steps : start - steps) - to);
}

}  // namespace shardwise
