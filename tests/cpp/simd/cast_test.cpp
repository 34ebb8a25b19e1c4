// The oracle shares nothing with the kernels: it holds every value as a long double, and rounds to
// a small float by searching a table of all that format's values.

#include "simd/cast.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "shardwise/error.hpp"
#include "simd_targets.hpp"

namespace shardwise::simd {
namespace {

using enum Scalar;
using Bytes = std::vector<std::byte>;
using Exact = long double;
static_assert(std::numeric_limits<Exact>::digits >= 64, "the oracle must hold any 64-bit integer");

constexpr Exact infinity = std::numeric_limits<Exact>::infinity();
constexpr Exact not_a_number = std::numeric_limits<Exact>::quiet_NaN();
constexpr std::array real_types = {
    boolean, int8,    int16,         int32,       int64,   uint8,    uint16,  uint32,
    uint64,  float16, float8_e4m3fn, float8_e5m2, float32, bfloat16, float64, long_double};

std::size_t size_of(Scalar type) { return DType(type).itemsize(); }
bool is_signed(Scalar type) { return type >= int8 && type <= int64; }
bool is_integer(Scalar type) { return type >= int8 && type <= uint64; }

template <class T>
T read_as(const std::byte* from, std::size_t size = sizeof(T)) {
  T value{};
  std::memcpy(&value, from, size);
  return value;
}

template <class T>
void append(Bytes& bytes, T value, std::size_t size = sizeof(T)) {
  bytes.resize(bytes.size() + size);
  std::memcpy(&bytes[bytes.size() - size], &value, size);
}

class SmallFormat {
 public:
  SmallFormat(int exponent_bits, int fraction_bits, std::size_t finite_codes, Exact beyond)
      : sign_(std::size_t{1} << (exponent_bits + fraction_bits)), beyond_(beyond) {
    const int bias = (1 << (exponent_bits - 1)) - 1;
    for (std::size_t code = 0; code <= finite_codes; ++code) {
      const int exponent = static_cast<int>(code >> fraction_bits);
      const Exact fraction = std::ldexp(Exact(code % (1U << fraction_bits)), -fraction_bits);
      ladder_.push_back(exponent == 0 ? std::ldexp(fraction, 1 - bias)
                                      : std::ldexp(1 + fraction, exponent - bias));
    }
  }

  /// The non-negative values in order, then the one that would come next.
  [[nodiscard]] const std::vector<Exact>& ladder() const { return ladder_; }

  [[nodiscard]] Exact value(std::size_t code) const {
    const std::size_t rung = code % sign_;
    const Exact magnitude = rung < ladder_.size() ? value_of_rung(rung) : not_a_number;
    return std::copysign(magnitude, code >= sign_ ? -1.0L : 1.0L);
  }

  [[nodiscard]] Exact nearest(Exact x) const {
    if (std::isnan(x)) return x;
    const Exact magnitude = std::abs(x);
    const auto above = std::upper_bound(ladder_.begin(), ladder_.end() - 1, magnitude);
    auto rung = static_cast<std::size_t>(above - ladder_.begin());
    const Exact middle = (ladder_[rung - 1] + ladder_[rung]) / 2;
    if (magnitude < middle || (magnitude == middle && rung % 2 == 1)) --rung;
    return std::copysign(value_of_rung(rung), x);
  }

 private:
  [[nodiscard]] Exact value_of_rung(std::size_t rung) const {
    return rung + 1 == ladder_.size() ? beyond_ : ladder_[rung];
  }

  std::size_t sign_;
  Exact beyond_;
  std::vector<Exact> ladder_;
};

const SmallFormat* small_format(Scalar type) {
  static const SmallFormat e4m3(4, 3, 0x7f, not_a_number);
  static const SmallFormat e5m2(5, 2, 0x7c, infinity);
  static const SmallFormat half(5, 10, 0x7c00, infinity);
  static const SmallFormat brain(8, 7, 0x7f80, infinity);
  if (type == float8_e4m3fn) return &e4m3;
  if (type == float8_e5m2) return &e5m2;
  if (type == float16) return &half;
  return type == bfloat16 ? &brain : nullptr;
}

/// The low bits of `bits`, read as the integer type.
Exact wrapped(std::uint64_t bits, Scalar type) {
  const std::size_t unused = 64 - 8 * size_of(type);
  if (is_signed(type)) return Exact(static_cast<std::int64_t>(bits << unused) >> unused);
  return Exact(bits << unused >> unused);
}

Exact value_of(Scalar type, const std::byte* item) {
  if (type == float32) return read_as<float>(item);
  if (type == float64) return read_as<double>(item);
  if (type == long_double) return read_as<Exact>(item);
  const auto bits = read_as<std::uint64_t>(item, size_of(type));
  if (const SmallFormat* format = small_format(type)) return format->value(bits);
  return type == boolean ? Exact(bits) : wrapped(bits, type);
}

/// Nothing if the cast must be refused.
std::optional<Exact> expected_value(Scalar from, Exact x, Scalar to) {
  if (from == boolean && to == boolean) return x;
  if (from == boolean || to == boolean) return x != 0 ? 1 : 0;
  if (to == float32) return static_cast<float>(x);
  if (to == float64) return static_cast<double>(x);
  if (to == long_double) return x;
  if (from == long_double && to == float16) x = static_cast<float>(x);  // NumPy rounds twice.
  if (const SmallFormat* format = small_format(to)) return format->nearest(x);

  if (std::isnan(x) || std::abs(x) >= 0x1p64L) return std::nullopt;
  const auto magnitude = static_cast<std::uint64_t>(std::abs(x));
  const Exact result = wrapped(x < 0 ? 0 - magnitude : magnitude, to);
  if (!is_integer(from) && result != std::trunc(x)) return std::nullopt;
  return result;
}

/// Rounding ties of each small format, and the values next to them, in both signs.
template <class Real>
void append_ties(Bytes& bytes) {
  const auto append_with_neighbours = [&](Real x) {
    for (const Real near : {x, std::nextafter(x, Real{0}), std::nextafter(x, Real(infinity))}) {
      append(bytes, near);
      append(bytes, -near);
    }
  };
  for (const Scalar type : {float8_e4m3fn, float8_e5m2, float16, bfloat16}) {
    const std::vector<Exact>& ladder = small_format(type)->ladder();
    for (std::size_t i = 1; i < ladder.size(); ++i) {
      if (i > 300 && i + 50 < ladder.size() && i % 31 != 0) continue;
      append_with_neighbours(static_cast<Real>((ladder[i - 1] + ladder[i]) / 2));
    }
  }
  for (int bits = 0; bits <= 64; ++bits) {
    append_with_neighbours(std::ldexp(Real{1}, bits));
    append_with_neighbours(std::ldexp(Real{1}, bits) + 1);
  }
  using Limits = std::numeric_limits<Real>;
  for (const Real x : {Real{0}, Limits::min(), Limits::max(), Limits::quiet_NaN()}) {
    append_with_neighbours(x);
  }
}

/// Every value of a type of 8 or 16 bits. For the others, ties, limits and random bits.
Bytes inputs(Scalar type) {
  const std::size_t size = size_of(type);
  Bytes bytes;
  if (size <= 2) {
    for (std::uint32_t code = 0; code < 1U << (8 * size); ++code) append(bytes, code, size);
    return bytes;
  }
  if (type == float32) append_ties<float>(bytes);
  if (type == float64) append_ties<double>(bytes);
  if (type == long_double) {
    append_ties<Exact>(bytes);
    return bytes;
  }
  for (int high = 0; is_integer(type) && high < 64; ++high) {
    for (int low = 0; low <= high; ++low) {
      const std::uint64_t tie = (std::uint64_t{1} << high) | (std::uint64_t{1} << low);
      for (const std::uint64_t bits : {tie - 1, tie, tie + 1, 1 - tie, 0 - tie, ~tie}) {
        append(bytes, bits, size);
      }
    }
  }
  std::mt19937_64 random(size);
  for (int i = 0; i < 5000; ++i) append(bytes, random(), size);
  return bytes;
}

Bytes cast_all(Scalar from, const Bytes& in, Scalar to) {
  const std::size_t count = in.size() / size_of(from);
  Bytes out(count * size_of(to));
  EXPECT_EQ(cast(from, in.data(), to, out.data(), count), count);
  return out;
}

bool same_bytes(const Bytes& a, const Bytes& b) {
  return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size()) == 0;
}

bool same_value(Exact a, Exact b) {
  return std::signbit(a) == std::signbit(b) && (a == b || (std::isnan(a) && std::isnan(b)));
}

void expect_oracle_results(Scalar from, const Bytes& all, Scalar to) {
  const std::size_t size = size_of(from);
  Bytes in;
  Bytes refused;
  std::vector<Exact> expected;
  for (const std::byte* item = all.data(); item != all.data() + all.size(); item += size) {
    const std::optional<Exact> value = expected_value(from, value_of(from, item), to);
    if (value) expected.push_back(*value);
    Bytes& list = value ? in : refused;
    list.insert(list.end(), item, item + size);
  }

  const Bytes out = cast_all(from, in, to);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const Exact actual = value_of(to, &out[i * size_of(to)]);
    if (!same_value(actual, expected[i])) {
      FAIL() << value_of(from, &in[i * size]) << " gave " << actual << ", not " << expected[i];
    }
  }
  test::for_each_simd_target([&] { EXPECT_TRUE(same_bytes(cast_all(from, in, to), out)); });

  std::array<std::byte, sizeof(std::uint64_t)> integer{};
  for (std::size_t at = 0; at < refused.size(); at += size) {
    if (cast(from, &refused[at], to, integer.data(), 1) != 0) {
      FAIL() << value_of(from, &refused[at]) << " was not refused";
    }
  }
}

std::string pair_name(Scalar from, Scalar to) {
  return DType(from).name() + " to " + DType(to).name();
}

TEST(Cast, AgreesWithTheOracleForEveryRealPair) {
  for (const Scalar from : real_types) {
    const Bytes all = inputs(from);
    for (const Scalar to : real_types) {
      SCOPED_TRACE(pair_name(from, to));
      expect_oracle_results(from, all, to);
    }
  }
}

/// 0, 1, ... 6, 0, 1, ..., which every type but bool holds exactly.
Bytes small_numbers(Scalar type, std::size_t count) {
  Bytes numbers(count);
  for (std::size_t i = 0; i < count; ++i) numbers[i] = static_cast<std::byte>(i % 7);
  return cast_all(uint8, numbers, type);
}

void expect_only_the_output_written(Scalar from, Scalar to, std::size_t count) {
  constexpr std::size_t guard = 67;
  const Bytes aligned = small_numbers(from, count);
  Bytes in(1 + aligned.size());
  std::copy(aligned.begin(), aligned.end(), in.begin() + 1);

  const Bytes result = cast_all(from, aligned, to);
  Bytes out(result.size() + 2 * guard, std::byte{0xa5});
  Bytes expected = out;
  std::copy(result.begin(), result.end(), expected.begin() + guard);
  EXPECT_EQ(cast(from, in.data() + 1, to, &out[guard], count), count);
  EXPECT_TRUE(same_bytes(out, expected)) << count << " of " << pair_name(from, to);
}

TEST(Cast, WritesOnlyItsOutputAtAnyLengthAndAlignment) {
  std::vector<Scalar> types(real_types.begin(), real_types.end());
  types.insert(types.end(), {complex64, complex128, complex_long_double});
  test::for_each_simd_target([&] {
    for (const Scalar from : types) {
      for (const Scalar to : types) {
        if (!can_cast(from, to)) continue;
        for (const std::size_t count : {0, 1, 3, 7, 8, 15, 16, 17, 33, 2049}) {
          expect_only_the_output_written(from, to, count);
        }
      }
    }
  });
}

TEST(Cast, ReturnsTheIndexOfTheFirstValueThatDoesNotFit) {
  std::vector<float> values(5000, 1.0F);
  values[4500] = 256.0F;
  values[4700] = -1.0F;
  Bytes floats;
  for (const float value : values) append(floats, value);
  for (const Scalar from : {float8_e4m3fn, float16, bfloat16, float32, float64, long_double}) {
    const Bytes in = cast_all(float32, floats, from);
    Bytes out(values.size());
    EXPECT_EQ(cast(from, in.data(), uint8, out.data(), values.size()), 4500U);
  }
}

/// Whether a checked cast must stop at `x`.
bool overflows(Scalar from, Exact x, Scalar to) {
  const std::optional<Exact> result = expected_value(from, x, to);
  if (!result) return true;
  if (is_integer(to)) return is_integer(from) && *result != x;
  return std::isfinite(x) && !std::isfinite(*result);
}

void expect_only_overflows_refused(Scalar from, const Bytes& all, Scalar to) {
  const std::size_t size = size_of(from);
  Bytes in;
  std::vector<const std::byte*> refused;
  for (const std::byte* item = all.data(); item != all.data() + all.size(); item += size) {
    if (overflows(from, value_of(from, item), to)) {
      refused.push_back(item);
    } else {
      in.insert(in.end(), item, item + size);
    }
  }
  EXPECT_EQ(can_overflow(from, to), !refused.empty());
  // Those nearest to the limits, where a mistake would be, and some of the rest.
  std::ranges::sort(refused, {}, [&](const std::byte* item) {
    const Exact x = value_of(from, item);
    return std::isnan(x) ? infinity : std::abs(x);
  });
  const Bytes expected = cast_all(from, in, to);
  const std::size_t count = in.size() / size;
  test::for_each_simd_target([&] {
    Bytes out(expected.size());
    EXPECT_EQ(cast_checked(from, in.data(), to, out.data(), count), count);
    EXPECT_TRUE(same_bytes(out, expected));
    for (std::size_t i = 0; i < refused.size(); i += i < 80 || i + 300 > refused.size() ? 1 : 97) {
      constexpr std::size_t length = 37;  // Whole vectors, and a part of one.
      Bytes few(length * size);
      std::memcpy(&few[i % length * size], refused[i], size);
      ASSERT_EQ(cast_checked(from, few.data(), to, out.data(), length), i % length)
          << value_of(from, refused[i]);
    }
  });
}

TEST(Cast, WhenCheckedStopsAtEveryOverflowAndAtNothingElse) {
  for (const Scalar from : real_types) {
    const Bytes all = inputs(from);
    for (const Scalar to : real_types) {
      SCOPED_TRACE(pair_name(from, to));
      expect_only_overflows_refused(from, all, to);
    }
  }
}

TEST(Cast, WhenCheckedFindsTheFirstOverflowInAnyBlockAndEitherPart) {
  constexpr std::size_t count = 5000;
  std::vector<Exact> values(2 * count, 1);
  values[10] = infinity;
  values[11] = not_a_number;
  values[4501] = values[4900] = -1e300L;
  const Bytes wide(std::as_bytes(std::span(values)).begin(),
                   std::as_bytes(std::span(values)).end());
  Bytes out(wide.size());
  test::for_each_simd_target([&] {
    for (const Scalar from : {float64, long_double}) {
      const Bytes in = cast_all(long_double, wide, from);
      for (const Scalar to : {float8_e4m3fn, float16, bfloat16, float32, complex64}) {
        EXPECT_EQ(cast_checked(from, in.data(), to, out.data(), count), 4501U);
      }
      const Scalar complex = from == float64 ? complex128 : complex_long_double;
      EXPECT_EQ(cast_checked(complex, in.data(), complex64, out.data(), count), 2250U);
    }
  });
}

TEST(Cast, WhenWrappingTakesAFloatAsFarAsNumpyDoesWithoutAWarning) {
  for (const Scalar from : {float8_e5m2, float16, bfloat16, float32, float64, long_double}) {
    const Bytes in = inputs(from);
    for (const Scalar to : {int8, int16, int32, int64, uint8, uint16, uint32, uint64}) {
      SCOPED_TRACE(pair_name(from, to));
      const Scalar through = size_of(to) == 8 ? int64 : int32;
      for (std::size_t at = 0; at < in.size(); at += size_of(from)) {
        const Exact x = value_of(from, &in[at]);
        std::optional<Exact> expected = expected_value(from, x, to);
        if (!expected && expected_value(from, x, through)) {
          expected = expected_value(through, std::trunc(x), to);
        }
        std::array<std::byte, sizeof(Exact)> out{};
        ASSERT_EQ(cast_wrapping(from, &in[at], to, out.data(), 1), expected ? 1U : 0U) << x;
        if (expected && value_of(to, out.data()) != *expected) FAIL() << x;
      }
    }
  }
}

TEST(Cast, GivesNansTheBitsThatNumpyGivesOnX86) {
  struct Case {
    Scalar from;
    std::uint64_t in;
    Scalar to;
    std::uint64_t out;
  };
  constexpr auto cases = std::to_array<Case>({
      {float32, 0x7f800001, float16, 0x7c01},
      {float32, 0xffa12345, float16, 0xfd09},
      {float32, 0xffa12345, bfloat16, 0xffc0},
      {float32, 0x7f800001, float8_e5m2, 0x7e},
      {float64, 0x7ff0000000000001, float16, 0x7c01},
      {float64, 0xfff4123456789abc, float16, 0xfd04},
      {float64, 0x7ffc123456789abc, float16, 0x7f04},
      {float16, 0xfd23, float32, 0xffa46000},
      {float16, 0xfd23, float64, 0xfff48c0000000000},
      {bfloat16, 0xffa3, float32, 0xffa30000},
      {bfloat16, 0xffa3, float16, 0xfe00},
      {float8_e5m2, 0x7d, float32, 0x7fc00000},
      {float8_e4m3fn, 0xff, float16, 0xfe00},
  });
  test::for_each_simd_target([&] {
    for (const Case& c : cases) {
      Bytes in;
      append(in, c.in, size_of(c.from));
      const Bytes out = cast_all(c.from, in, c.to);
      EXPECT_EQ(read_as<std::uint64_t>(out.data(), out.size()), c.out) << pair_name(c.from, c.to);
    }
  });
}

struct Complex {
  Scalar whole;
  Scalar part;
};
constexpr auto complex_types = std::to_array<Complex>(
    {{complex64, float32}, {complex128, float64}, {complex_long_double, long_double}});

TEST(Cast, GivesARealNumberAnImaginaryPartOfZero) {
  for (const Scalar from : real_types) {
    const Bytes in = inputs(from);
    for (const Complex& to : complex_types) {
      const Bytes parts = cast_all(from, in, to.part);
      const std::size_t size = size_of(to.part);
      Bytes expected(2 * parts.size());
      for (std::size_t at = 0; at < parts.size(); at += size) {
        std::memcpy(&expected[2 * at], &parts[at], size);
      }
      EXPECT_TRUE(same_bytes(cast_all(from, in, to.whole), expected)) << pair_name(from, to.whole);
    }
  }
}

TEST(Cast, ConvertsBothPartsOfAComplexNumber) {
  for (const Complex& from : complex_types) {
    const Bytes in = inputs(from.part);
    for (const Complex& to : complex_types) {
      EXPECT_TRUE(same_bytes(cast_all(from.whole, in, to.whole), cast_all(from.part, in, to.part)))
          << pair_name(from.whole, to.whole);
    }
  }
}

TEST(Cast, RefusesOpaqueTypesAndTheLossOfAnImaginaryPart) {
  for (const Scalar real : real_types) {
    EXPECT_TRUE(can_cast(real, complex64));
    EXPECT_FALSE(can_cast(complex64, real));
    EXPECT_FALSE(can_cast(real, opaque));
    EXPECT_FALSE(can_cast(opaque, real));
  }
  const Bytes in(8);
  Bytes out(4);
  EXPECT_THROW(static_cast<void>(cast(complex64, in.data(), float32, out.data(), 1)), Error);
}

}  // namespace
}  // namespace shardwise::simd
