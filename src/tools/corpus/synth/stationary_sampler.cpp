// Multiply the process by a Gaussian window of variance s^2, and wrap the product around a circle
// of M >= 2L points. With t = i - (L - 1) / 2 and w[k] = 2 pi (k + 1/2) / M, the row is then
//
//   x[i] = exp(t^2 / (2 s^2)) sqrt(2) / M  sum over k < M / 2 of a[k] cos(w[k] t) + b[k] sin(w[k]
//   t)
//
// The window is narrow in frequency, so a and b have banded covariances: the C+ and C- of
// simd/band_cholesky.hpp, with c for the kernel and
//
//   g[j] = sqrt(pi s^2) exp(-s^2 (pi j / M)^2)
//   S[m] = sum over all lags d, of both signs, of c(d) exp(-d^2 / (4 s^2)) cos(pi m d / M)
//
// So one FFT gives S, a banded Cholesky factorisation draws a and b, and another FFT gives the row.
// Unlike circulant embedding, this does not need the kernel to decay.

#include "tools/corpus/synth/stationary_sampler.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <numbers>
#include <utility>

#include "simd/elementary.hpp"
#include "tools/corpus/synth/gp.hpp"

namespace shardwise::corpus {
namespace {

/// The least M of at least 2L and at least 128 whose half has an FFT.
std::size_t circle_for(std::size_t even_length) {
  return 2 * simd::Fft::size_for(std::max<std::size_t>(even_length, 64));
}

/// exp(rate (first + j)^2), for each j below `count`.
std::vector<double> gaussian(double rate, double first, std::size_t count) {
  std::vector<double> values(count);
  for (std::size_t j = 0; j < count; ++j) {
    const double x = first + static_cast<double>(j);
    values[j] = rate * (x * x);
  }
  simd::exp(values);
  return values;
}

/// Three complex arrays of n values and some padding, in one allocation that is not cleared.
class SamplerMemory {
 public:
  /// The padding holds the end of `BandPair::spectrum`. It also puts the arrays, whose sizes are
  /// multiples of large powers of 2, in different sets of the cache.
  ///
  /// Half of the allocation or more is never touched. glibc keeps free memory up to twice the
  /// largest block that it has mapped, and maps none under 128 KiB. With a smaller one, it would
  /// return a row's memory to the system, and fault it in again for the next row.
  explicit SamplerMemory(std::size_t n)
      : size_(n + 136),
        memory_(
            std::make_unique_for_overwrite<double[]>(std::max<std::size_t>(12 * size_, 1 << 15))) {}

  [[nodiscard]] simd::ComplexSpan array(std::size_t index) const {
    const std::size_t past_line = reinterpret_cast<std::uintptr_t>(memory_.get()) % 64;
    double* first = memory_.get() + (64 - past_line) / sizeof(double) + 2 * index * size_;
    return {{first, size_}, {first + size_, size_}};
  }

  /// The two halves of an `array` as one.
  static std::span<double> as_reals(const simd::ComplexSpan& array) {
    return {array.real.data(), 2 * array.real.size()};
  }

 private:
  std::size_t size_;
  std::unique_ptr<double[]> memory_;
};

/// Kahan's sum, whose error does not grow with the number of terms.
struct CompensatedSum {
  double total = 0;
  double excess = 0;

  void add(double value) {
    const double corrected = value - excess;
    const double next = total + corrected;
    excess = (next - total) - corrected;
    total = next;
  }
};

}  // namespace

StationarySampler::StationarySampler(std::size_t length)
    : length_(length),
      even_length_(length + length % 2),
      circle_(circle_for(even_length_)),
      fft_(circle_ / 2) {
  constexpr double pi = std::numbers::pi;
  const auto m = static_cast<double>(circle_);
  const auto l = static_cast<double>(even_length_);
  // The nearest alias then weighs exp(-18.4) = 1e-8, and the first lag left out exp(-37) = 1e-16.
  const double variance = m * m / 73.6;
  const auto last_lag = static_cast<std::size_t>(std::sqrt(148 * variance));
  lag_window_ = gaussian(-1 / (4 * variance), 0, last_lag + 1);

  const std::vector<double> decay = gaussian(-variance * (pi / m) * (pi / m), 0, band_.size());
  for (std::size_t j = 0; j < band_.size(); ++j) band_[j] = std::sqrt(pi * variance) * decay[j];

  const auto circle = static_cast<std::int64_t>(circle_);
  half_turn_ = simd::phases(0, 1, 2 * circle, circle_ / 2 + 2 * simd::band_width);
  row_phases_ = simd::phases(1 - static_cast<std::int64_t>(even_length_), 2, 4 * circle, length_);
  const std::vector<double> growth = gaussian(1 / (2 * variance), (1 - l) / 2, length_);
  for (std::size_t i = 0; i < length_; ++i) {
    const double factor = growth[i] * (std::numbers::sqrt2 / m);
    row_phases_.cos[i] *= factor;
    row_phases_.sin[i] *= factor;
  }
}

std::vector<double> StationarySampler::draw(std::span<const double> lags, Draws& draws) const {
  const std::size_t n = circle_ / 2;
  // Rounding leaves a smooth kernel's matrices slightly indefinite, and more so in a long row.
  const double least_floor = 1e-11 * std::max(1.0, static_cast<double>(circle_) / 8192);
  const double first_floor = static_cast<double>(circle_) * least_floor * lags[0];

  const SamplerMemory memory(n);
  simd::ComplexSpan data = memory.array(0);
  simd::ComplexSpan spare = memory.array(1);
  const OddEnds odd = wrap_lags(lags, data);
  fft_.transform(data, spare);
  unpack_spectrum(data, odd, SamplerMemory::as_reals(spare));

  simd::BandPair matrices{band_, SamplerMemory::as_reals(spare), first_floor};
  const std::span<double> z = SamplerMemory::as_reals(data).first(circle_);
  const std::span<double> a = memory.array(2).real.first(n);
  const std::span<double> b = memory.array(2).imaginary.first(n);
  draws.normal(1, z);
  for (int retries = 0; !simd::band_cholesky_times(matrices, z, a, b); ++retries) {
    check_retries(retries);
    matrices.floor *= 10;
  }

  pack_coefficients(a, b, data);
  fft_.transform(data, spare);
  return unwindow(data);
}

/// With f for the windowed lags, wrapped modulo 2M, and D[d] = f[d] - f[M - d], the transform of
///
///   y[d] = f[d] + f[M - d] - 2 D[d] sin(pi d / M),  for d below M
///
/// is S[2k] + i (S[2k + 1] - S[2k - 1]). As y is real, this writes it as (y[2j] + i y[2j + 1]) / 2.
StationarySampler::OddEnds StationarySampler::wrap_lags(std::span<const double> lags,
                                                        const simd::ComplexSpan& out) const {
  const std::size_t m = circle_;
  const std::size_t n = m / 2;
  const auto windowed = [&](std::size_t d) { return lags[d] * lag_window_[d]; };
  // Sets y[d] / 2 and y[M - d] / 2, and returns D[d] cos(pi d / M).
  const auto put = [&](std::size_t d, double& low, double& high) {
    const double near = windowed(d);
    // The lags end between M and 3M / 2.
    const double far = windowed(m - d) + (m + d < lags.size() ? windowed(m + d) : 0);
    const double turned = (near - far) * half_turn_.sin[d];
    low = (near + far) / 2 - turned;
    high = (near + far) / 2 + turned;
    return (near - far) * half_turn_.cos[d];
  };
  CompensatedSum even;
  CompensatedSum odd;
  for (std::size_t j = 0; j < n / 2; ++j) {
    const double term = put(2 * j, out.real[j], out.real[n - j]);
    even.add(j == 0 ? term / 2 : term);
    odd.add(put(2 * j + 1, out.imaginary[j], out.imaginary[n - 1 - j]));
  }
  out.real[n / 2] = windowed(n);
  return {2 * (even.total + odd.total), 2 * (even.total - odd.total)};
}

/// Parts the transforms of y[2j] and y[2j + 1], joins them into that of y at k and at M / 2 - k,
/// and sums the differences of the odd S from both ends. The order is that of `BandPair::spectrum`.
void StationarySampler::unpack_spectrum(const simd::ComplexSpan& sums, OddEnds odd,
                                        std::span<double> pairs) const {
  const std::size_t n = circle_ / 2;
  for (std::size_t k = 0; k < n / 2 + simd::band_width; ++k) {
    const std::size_t mirror = k == 0 ? 0 : n - k;
    const double even_real = sums.real[k] + sums.real[mirror];
    const double even_imaginary = sums.imaginary[k] - sums.imaginary[mirror];
    const double odd_real = sums.imaginary[k] + sums.imaginary[mirror];
    const double odd_imaginary = sums.real[mirror] - sums.real[k];
    const double cos = half_turn_.cos[2 * k];
    const double sin = half_turn_.sin[2 * k];
    const double turned_real = odd_real * cos - odd_imaginary * sin;
    const double turned_imaginary = odd_real * sin + odd_imaginary * cos;
    odd.top += even_imaginary + turned_imaginary;
    odd.bottom += even_imaginary - turned_imaginary;
    pairs[4 * k] = even_real + turned_real;
    pairs[4 * k + 1] = even_real - turned_real;
    pairs[4 * k + 2] = odd.top;
    pairs[4 * k + 3] = odd.bottom;
  }
}

/// Only the real part of the sum of (a[k] - i b[k]) exp(i w[k] t) is wanted. So an odd k can go by
/// its mirror image M - 1 - k, which is even, and a transform of size M / 2 is enough.
void StationarySampler::pack_coefficients(std::span<const double> a, std::span<const double> b,
                                          const simd::ComplexSpan& out) const {
  const std::size_t n = circle_ / 2;
  // (a[k] - i b[k]) exp(i pi d / M). The turn is for the half step by which t misses whole numbers.
  const auto turned = [&](std::size_t k, std::size_t d) {
    const double cos = half_turn_.cos[d];
    const double sin = half_turn_.sin[d];
    return std::pair(a[k] * cos + b[k] * sin, a[k] * sin - b[k] * cos);
  };
  for (std::size_t j = 0; j < n / 2; ++j) {
    const auto [even_real, even_imaginary] = turned(2 * j, 2 * j);
    const auto [odd_real, odd_imaginary] = turned(2 * j + 1, 2 * j + 2);
    out.real[j] = even_real;
    out.imaginary[j] = even_imaginary;
    out.real[n - 1 - j] = odd_real;
    out.imaginary[n - 1 - j] = -odd_imaginary;
  }
}

std::vector<double> StationarySampler::unwindow(const simd::ComplexSpan& sums) const {
  std::vector<double> row(length_);
  const auto value = [&](std::size_t i, std::size_t place) {
    return sums.real[place] * row_phases_.cos[i] - sums.imaginary[place] * row_phases_.sin[i];
  };
  // The transform starts at t = 1/2, and ends with the negative t.
  const std::size_t centre = even_length_ / 2;
  for (std::size_t i = 0; i < centre; ++i) row[i] = value(i, circle_ / 2 - centre + i);
  for (std::size_t i = centre; i < length_; ++i) row[i] = value(i, i - centre);
  return row;
}

}  // namespace shardwise::corpus
