// The SIMD casts. Each reads a vector into float32 lanes and writes it out as the target type.

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "simd/cast_step.hpp"
#include "simd/highway_config.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/cast_vector.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/small_float-inl.hpp"
#include "simd/vector_io-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace shardwise::simd::HWY_NAMESPACE {
namespace {

constexpr bool emulated = HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128;

// F16C is exact, except that it quiets a signalling NaN and NumPy does not.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && !defined(HWY_DISABLE_F16C)
constexpr bool has_f16c = true;
#else
constexpr bool has_f16c = false;
#endif

template <class T>
constexpr std::size_t item_size() {
  if constexpr (std::is_arithmetic_v<T>) {
    return sizeof(T);
  } else {
    return sizeof(typename T::Bits);
  }
}

template <class D>
HWY_INLINE hn::Vec<D> to_float32(D d, hn::Vec<hn::Rebind<double, D>> wide) {
  const hn::Rebind<float, D> floats;
  if constexpr (emulated) {
    // Here Highway would clamp infinity to the largest finite value.
    return hn::BitCast(d, hn::Set(floats, static_cast<float>(hn::GetLane(wide))));
  } else {
    return hn::BitCast(d, hn::DemoteTo(floats, wide));
  }
}

/// Reads float64 as float32 values that round to `To` just as the originals would.
template <class To, class D>
HWY_INLINE hn::Vec<D> read_rounded_to_odd(D d, const std::byte* in) {
  // Twelve fraction bits are kept, two more than any small float has, and the last also records
  // whether anything was dropped. So few are exact in float32 even among bfloat16's subnormals.
  const hn::Rebind<std::uint64_t, D> words;
  const auto dropped = hn::Set(words, (std::uint64_t{1} << 40) - 1);
  const auto exact = load_vector(words, in);
  const auto odd = hn::AndNot(dropped, hn::Or(exact, hn::Add(hn::And(exact, dropped), dropped)));
  const auto bits = to_float32(d, hn::BitCast(hn::Rebind<double, D>(), odd));

  if constexpr (std::is_same_v<To, Float16>) {
    if (const auto nan = is_nan(d, bits); !hn::AllFalse(d, nan)) {
      // The conversion set the quiet bit, where NumPy copies it.
      const auto top = hn::TruncateTo(hn::RebindToUnsigned<D>(), hn::ShiftRight<29>(odd));
      const auto was_clear = hn::AndNot(hn::BitCast(d, top), hn::Set(d, float32_quiet_bit));
      return hn::Xor(bits, hn::IfThenElseZero(nan, was_clear));
    }
  }
  return bits;
}

template <class Integer, class D>
HWY_INLINE hn::Vec<D> read_integer(D d, const std::byte* in) {
  const hn::Rebind<float, D> floats;
  const auto values = load_vector(hn::Rebind<Integer, D>(), in);
  if constexpr (std::is_same_v<Integer, std::uint32_t>) {
    // Both halves convert exactly, so only the sum rounds.
    const auto high = hn::ConvertTo(floats, hn::BitCast(d, hn::ShiftRight<16>(values)));
    const auto low = hn::ConvertTo(floats, hn::And(hn::BitCast(d, values), hn::Set(d, 0xffff)));
    return hn::BitCast(d, hn::Add(hn::Mul(high, power_of_two(d, 16)), low));
  } else if constexpr (std::is_same_v<Integer, std::int32_t>) {
    return hn::BitCast(d, hn::ConvertTo(floats, values));
  } else {
    return hn::BitCast(d, hn::ConvertTo(floats, hn::PromoteTo(d, values)));
  }
}

template <class Format, class D>
HWY_INLINE hn::Vec<D> read_small_float(D d, const std::byte* in) {
  const auto codes = load_vector(hn::Rebind<typename Format::Bits, D>(), in);
  if constexpr (has_f16c && std::is_same_v<Format, Float16>) {
    const auto halves = hn::BitCast(hn::Rebind<hwy::float16_t, D>(), codes);
    const auto bits = hn::BitCast(d, hn::PromoteTo(hn::Rebind<float, D>(), halves));
    if (hn::AllFalse(d, is_nan(d, bits))) return bits;
  }
  return decode<Format>(d, hn::PromoteTo(d, codes));
}

template <class From, class To, class D>
HWY_INLINE hn::Vec<D> read(D d, const std::byte* in) {
  if constexpr (std::is_same_v<From, float>) {
    return load_vector(d, in);
  } else if constexpr (std::is_same_v<From, double> && std::is_same_v<To, float>) {
    return to_float32(d, load_vector(hn::Rebind<double, D>(), in));
  } else if constexpr (std::is_same_v<From, double>) {
    return read_rounded_to_odd<To>(d, in);
  } else if constexpr (std::is_integral_v<From>) {
    return read_integer<From>(d, in);
  } else if constexpr (std::is_same_v<To, Float16>) {
    return drop_nan_payload(d, read_small_float<From>(d, in));  // As ml_dtypes does.
  } else {
    return read_small_float<From>(d, in);
  }
}

template <class From, class D>
HWY_INLINE void write_float64(D d, hn::Vec<D> bits, std::byte* out) {
  const hn::Rebind<std::uint64_t, D> words;
  const auto floats = hn::BitCast(hn::Rebind<float, D>(), bits);
  auto wide = hn::BitCast(words, hn::PromoteTo(hn::Rebind<double, D>(), floats));
  if constexpr (std::is_same_v<From, Float16>) {
    // The conversion set the quiet bit, where NumPy copies it.
    const auto was_clear = hn::AndNot(bits, hn::Set(d, float32_quiet_bit));
    const auto changed =
        hn::BitCast(hn::RebindToUnsigned<D>(), hn::IfThenElseZero(is_nan(d, bits), was_clear));
    wide = hn::Xor(wide, hn::ShiftLeft<29>(hn::PromoteTo(words, changed)));
  }
  store_vector(wide, words, out);
}

template <class Format, class D>
HWY_INLINE void write_small_float(D d, hn::Vec<D> bits, std::byte* out) {
  const hn::Rebind<typename Format::Bits, D> codes;
  if constexpr (has_f16c && std::is_same_v<Format, Float16>) {
    if (hn::AllFalse(d, is_nan(d, bits))) {
      const auto floats = hn::BitCast(hn::Rebind<float, D>(), bits);
      const auto halves = hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), floats);
      store_vector(hn::BitCast(codes, halves), codes, out);
      return;
    }
  }
  store_vector(hn::DemoteTo(codes, encode<Format>(d, bits)), codes, out);
}

/// The bits of the smallest `Real` that does not round to a finite `To`.
template <class Real, class To>
constexpr auto first_overflow() {
  using Word = hwy::MakeSigned<Real>;
  if constexpr (std::is_same_v<To, float>) {
    return std::bit_cast<Word>(0x1.ffffffp127);
  } else {
    const auto tie = static_cast<Real>(std::bit_cast<float>(To::last_tie));
    return std::bit_cast<Word>(tie) + To::overflow % 2;  // A tie goes to the even code.
  }
}

/// Sets the sign of each lane that holds the bits of a finite `Real` which is too large for `To`.
template <class Real, class To, class D>
HWY_INLINE hn::Vec<D> mark_overflows(D d, hn::Vec<D> bits) {
  using Word = hn::TFromD<D>;
  constexpr Word least = first_overflow<Real, To>();
  constexpr auto infinity = std::bit_cast<Word>(std::numeric_limits<Real>::infinity());
  const auto magnitude = hn::And(bits, hn::Set(d, std::numeric_limits<Word>::max()));
  return hn::Xor(hn::Sub(magnitude, hn::Set(d, least)), hn::Sub(magnitude, hn::Set(d, infinity)));
}

/// `count` must be a multiple of the number of lanes. Returns whether any value overflowed.
template <class From, class To, class D>
HWY_NOINLINE bool convert_vectors(D d, const std::byte* in, std::byte* out, std::size_t count) {
  // A float64 is judged as it is stored, since float32 may have made it infinite already.
  constexpr bool from_float64 = std::is_same_v<From, double>;
  const hn::Rebind<std::conditional_t<from_float64, std::int64_t, std::int32_t>, D> words;
  auto marks = hn::Zero(words);
  for (std::size_t i = 0; i < count; i += hn::Lanes(d)) {
    const std::byte* from = in + i * item_size<From>();
    const auto bits = read<From, To>(d, from);
    if constexpr (from_float64) {
      marks = hn::Or(marks, mark_overflows<double, To>(words, load_vector(words, from)));
    } else if constexpr (!std::is_arithmetic_v<To> && !std::is_same_v<From, Float16>) {
      marks = hn::Or(marks, mark_overflows<float, To>(words, bits));
    }
    std::byte* to = out + i * item_size<To>();
    if constexpr (std::is_same_v<To, float>) {
      store_vector(bits, d, to);
    } else if constexpr (std::is_same_v<To, double>) {
      write_float64<From>(d, bits, to);
    } else {
      write_small_float<To>(d, bits, to);
    }
  }
  return !hn::AllFalse(words, hn::Lt(marks, hn::Zero(words)));
}

template <class From, class To>
Converted convert(const std::byte* in, std::byte* out, std::size_t count) {
  constexpr std::size_t in_size = item_size<From>();
  constexpr std::size_t out_size = item_size<To>();
  using Widest = std::conditional_t<in_size == 8 || out_size == 8, double, float>;
  constexpr std::size_t lanes = emulated ? 1 : hn::MaxLanes(hn::ScalableTag<Widest>());
  const hn::CappedTag<std::int32_t, lanes> d;

  const std::size_t rest = count % lanes;
  const std::size_t whole = count - rest;
  bool overflowed = convert_vectors<From, To>(d, in, out, whole);
  if (rest != 0) {
    std::array<std::byte, lanes * in_size> padded_in{};
    std::array<std::byte, lanes * out_size> padded_out{};
    std::memcpy(padded_in.data(), in + whole * in_size, rest * in_size);
    overflowed |= convert_vectors<From, To>(d, padded_in.data(), padded_out.data(), lanes);
    std::memcpy(out + whole * out_size, padded_out.data(), rest * out_size);
  }
  return {count, overflowed};
}

CastStep find_step(Scalar from, Scalar to) {
  struct Entry {
    Scalar from;
    Scalar to;
    CastStep step;
  };
  using enum Scalar;
  static constexpr auto entries = std::to_array<Entry>({
      {float32, float16, convert<float, Float16>},
      {float32, bfloat16, convert<float, BFloat16>},
      {float32, float8_e4m3fn, convert<float, Float8E4M3>},
      {float32, float8_e5m2, convert<float, Float8E5M2>},
      {float32, float64, convert<float, double>},
      {float64, float32, convert<double, float>},
      {float64, float16, convert<double, Float16>},
      {float64, bfloat16, convert<double, BFloat16>},
      {float64, float8_e4m3fn, convert<double, Float8E4M3>},
      {float64, float8_e5m2, convert<double, Float8E5M2>},
      {float16, float32, convert<Float16, float>},
      {float16, float64, convert<Float16, double>},
      {float16, bfloat16, convert<Float16, BFloat16>},
      {bfloat16, float32, convert<BFloat16, float>},
      {bfloat16, float16, convert<BFloat16, Float16>},
      {float8_e4m3fn, float32, convert<Float8E4M3, float>},
      {float8_e5m2, float32, convert<Float8E5M2, float>},
      {int8, float32, convert<std::int8_t, float>},
      {int16, float32, convert<std::int16_t, float>},
      {int32, float32, convert<std::int32_t, float>},
      {uint8, float32, convert<std::uint8_t, float>},
      {uint16, float32, convert<std::uint16_t, float>},
      {uint32, float32, convert<std::uint32_t, float>},
  });
  for (const Entry& entry : entries) {
    if (entry.from == from && entry.to == to) return entry.step;
  }
  return nullptr;
}

}  // namespace
}  // namespace shardwise::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwise::simd {

HWY_EXPORT(find_step);

CastStep vector_step(Scalar from, Scalar to) { return HWY_DYNAMIC_DISPATCH(find_step)(from, to); }

}  // namespace shardwise::simd
#endif
