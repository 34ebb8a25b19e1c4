// Stockham's transform, which needs no reordering. For p < rest and q < stride, a pass takes the
// small transform of x[q + stride (p + j rest)] over j, multiplies its result k by the twiddle
// exp(2 pi i p k / (radix rest)), and stores that in y[q + stride (radix p + k)]. Lanes hold
// different p in the first pass and different q in the others, so their number changes no rounding.

#include "simd/fft.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <numbers>
#include <utility>
#include <vector>

#include "base/fail.hpp"
#include "simd/elementary.hpp"
#include "simd/highway_config.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/fft.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace shardwise::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
/// The second pass has a stride of 4.
using Tag = hn::CappedTag<double, 4>;
using Vector = hn::Vec<Tag>;
constexpr std::size_t lanes = hn::MaxLanes(Tag());

/// Twiddles are kept four values of p at a time, so that a pass reads them as one stream. This is
/// the place of a cosine, and its sine is 4 further.
constexpr std::size_t twiddle_place(std::size_t radix, std::size_t p, std::size_t k) {
  return (p / 4 * (radix - 1) + k - 1) * 8 + p % 4;
}

struct Complex {
  Vector re, im;
};

HWY_INLINE Complex add(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
HWY_INLINE Complex subtract(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
/// a + i b
HWY_INLINE Complex add_i(Complex a, Complex b) { return {a.re - b.im, a.im + b.re}; }
HWY_INLINE Complex subtract_i(Complex a, Complex b) { return {a.re + b.im, a.im - b.re}; }
HWY_INLINE Complex multiply(Complex a, Complex b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
HWY_INLINE Complex scale(Complex a, double factor) {
  return {a.re * hn::Set(Tag(), factor), a.im * hn::Set(Tag(), factor)};
}

HWY_INLINE std::array<Complex, 2> butterfly(Complex a, Complex b) {
  return {add(a, b), subtract(a, b)};
}

HWY_INLINE std::array<Complex, 3> butterfly(Complex a, Complex b, Complex c) {
  const Complex sum = add(b, c);
  const Complex even = subtract(a, scale(sum, 0.5));
  const Complex odd = scale(subtract(b, c), std::numbers::sqrt3 / 2);
  return {add(a, sum), add_i(even, odd), subtract_i(even, odd)};
}

HWY_INLINE std::array<Complex, 4> butterfly(Complex a, Complex b, Complex c, Complex d) {
  const auto ac = butterfly(a, c);
  const auto bd = butterfly(b, d);
  return {add(ac[0], bd[0]), add_i(ac[1], bd[1]), subtract(ac[0], bd[0]), subtract_i(ac[1], bd[1])};
}

HWY_INLINE std::array<Complex, 5> butterfly(Complex a, Complex b, Complex c, Complex d, Complex e) {
  // Of one and two fifths of a turn.
  constexpr double cos1 = 0.30901699437494742410;
  constexpr double cos2 = -0.80901699437494742410;
  constexpr double sin1 = 0.95105651629515357212;
  constexpr double sin2 = 0.58778525229247312917;
  const auto be = butterfly(b, e);
  const auto cd = butterfly(c, d);
  const Complex even1 = add(a, add(scale(be[0], cos1), scale(cd[0], cos2)));
  const Complex even2 = add(a, add(scale(be[0], cos2), scale(cd[0], cos1)));
  const Complex odd1 = add(scale(be[1], sin1), scale(cd[1], sin2));
  const Complex odd2 = subtract(scale(be[1], sin2), scale(cd[1], sin1));
  return {add(a, add(be[0], cd[0])), add_i(even1, odd1), add_i(even2, odd2),
          subtract_i(even2, odd2), subtract_i(even1, odd1)};
}

/// Passed by value, since the compiler would read a `ComplexSpan` again after every store.
struct Pointers {
  double* re;
  double* im;
};

HWY_INLINE Complex load(Pointers x, std::size_t at) {
  return {hn::LoadU(Tag(), x.re + at), hn::LoadU(Tag(), x.im + at)};
}

HWY_INLINE void store(Complex value, Pointers y, std::size_t at) {
  hn::StoreU(value.re, Tag(), y.re + at);
  hn::StoreU(value.im, Tag(), y.im + at);
}

void first_pass(std::size_t rest, const double* twiddles, Pointers x, Pointers y) {
  const Tag d;
  for (std::size_t p = 0; p < rest; p += lanes) {
    auto v = butterfly(load(x, p), load(x, p + rest), load(x, p + 2 * rest), load(x, p + 3 * rest));
    const double* w = twiddles + twiddle_place(4, p, 1);
    v[1] = multiply(v[1], {hn::LoadU(d, w), hn::LoadU(d, w + 4)});
    v[2] = multiply(v[2], {hn::LoadU(d, w + 8), hn::LoadU(d, w + 12)});
    v[3] = multiply(v[3], {hn::LoadU(d, w + 16), hn::LoadU(d, w + 20)});
    hn::StoreInterleaved4(v[0].re, v[1].re, v[2].re, v[3].re, d, y.re + 4 * p);
    hn::StoreInterleaved4(v[0].im, v[1].im, v[2].im, v[3].im, d, y.im + 4 * p);
  }
}

/// The results other than the first are numbered k + 1.
template <std::size_t... k>
void later_pass(const Fft::Pass& pass, Pointers x, Pointers y, std::index_sequence<k...> /*ks*/) {
  constexpr std::size_t radix = sizeof...(k) + 1;
  const std::size_t stride = pass.stride;
  const std::size_t rest = pass.rest;
  // The twiddles of p = 0 are all 1, and the last pass has no other p.
  for (std::size_t q = 0; q < stride; q += lanes) {
    const auto v = butterfly(load(x, q), load(x, q + stride * rest * (k + 1))...);
    store(v[0], y, q);
    (store(v[k + 1], y, q + stride * (k + 1)), ...);
  }
  const double* twiddles = pass.twiddles.data();
  for (std::size_t p = 1; p < rest; ++p) {
    const double* at = twiddles + twiddle_place(radix, p, 1);
    const std::array w{Complex{hn::Set(Tag(), at[8 * k]), hn::Set(Tag(), at[8 * k + 4])}...};
    for (std::size_t q = 0; q < stride; q += lanes) {
      const std::size_t from = q + stride * p;
      const std::size_t to = q + stride * radix * p;
      const auto v = butterfly(load(x, from), load(x, from + stride * rest * (k + 1))...);
      store(v[0], y, to);
      (store(multiply(v[k + 1], w[k]), y, to + stride * (k + 1)), ...);
    }
  }
}

void run_pass(const Fft::Pass& pass, const ComplexSpan& from, const ComplexSpan& to) {
  const Pointers x{from.real.data(), from.imaginary.data()};
  const Pointers y{to.real.data(), to.imaginary.data()};
  if (pass.stride == 1) return first_pass(pass.rest, pass.twiddles.data(), x, y);
  switch (pass.radix) {
    case 2:
      return later_pass(pass, x, y, std::make_index_sequence<1>());
    case 3:
      return later_pass(pass, x, y, std::make_index_sequence<2>());
    case 4:
      return later_pass(pass, x, y, std::make_index_sequence<3>());
    default:
      return later_pass(pass, x, y, std::make_index_sequence<4>());
  }
}

}  // namespace
}  // namespace shardwise::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwise::simd {
namespace {

/// The angle within pi / 2 of 0 that has the same sine as pi / 2 times `quarters` / `period`. It is
/// found in whole numbers, because a larger angle would be rounded more coarsely.
double least_angle(std::int64_t quarters, std::int64_t period) {
  const std::int64_t turn = 4 * period;
  const std::int64_t past_peak = ((quarters - period) % turn + turn) % turn;
  const std::int64_t least = std::abs(past_peak - 2 * period) - period;
  return static_cast<double>(least) / static_cast<double>(period) * (std::numbers::pi / 2);
}

/// 1 if no pass can split a transform of this size.
std::size_t radix_for(std::size_t size) {
  for (const std::size_t radix : {4, 2, 3, 5}) {
    if (size % radix == 0) return radix;
  }
  return 1;
}

std::vector<double> twiddles_of(std::size_t radix, std::size_t rest) {
  std::vector<double> twiddles((rest + 3) / 4 * 8 * (radix - 1));
  for (std::size_t k = 1; k < radix; ++k) {
    const Phases turns =
        phases(0, static_cast<std::int64_t>(k), static_cast<std::int64_t>(radix * rest), rest);
    for (std::size_t p = 0; p < rest; ++p) {
      const std::size_t place = HWY_NAMESPACE::twiddle_place(radix, p, k);
      twiddles[place] = turns.cos[p];
      twiddles[place + 4] = turns.sin[p];
    }
  }
  return twiddles;
}

}  // namespace

HWY_EXPORT(run_pass);

Phases phases(std::int64_t first, std::int64_t step, std::int64_t period, std::size_t count) {
  Phases result{std::vector<double>(count), std::vector<double>(count)};
  for (std::size_t j = 0; j < count; ++j, first += step) {
    result.cos[j] = least_angle(4 * first + period, period);
    result.sin[j] = least_angle(4 * first, period);
  }
  sin(result.cos);
  sin(result.sin);
  return result;
}

std::size_t Fft::size_for(std::size_t least) {
  for (std::size_t size = std::max<std::size_t>((least + 15) / 16 * 16, 16);; size += 16) {
    std::size_t rest = size;
    while (radix_for(rest) != 1) rest /= radix_for(rest);
    if (rest == 1) return size;
  }
}

Fft::Fft(std::size_t size) {
  if (size != size_for(size)) fail("there is no FFT of size {}.", size);
  std::size_t stride = 1;
  for (std::size_t rest = size; rest != 1;) {
    const std::size_t radix = radix_for(rest);
    rest /= radix;
    passes_.push_back({radix, stride, rest, twiddles_of(radix, rest)});
    stride *= radix;
  }
}

void Fft::transform(ComplexSpan& data, ComplexSpan& spare) const {
  for (const Pass& pass : passes_) {
    HWY_DYNAMIC_DISPATCH(run_pass)(pass, data, spare);
    std::swap(data, spare);
  }
}

}  // namespace shardwise::simd
#endif
