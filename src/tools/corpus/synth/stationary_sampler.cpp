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
#include <bit>
#include <cmath>
#include <cstdint>
#include <memory>
#include <numbers>

#include "simd/elementary.hpp"
#include "tools/corpus/synth/gp.hpp"

namespace shardwise::corpus {
namespace {

/// The least 2^k, 3 2^k or 5 2^k that is at least 2L and at least 128.
std::size_t circle_for(std::size_t even_length) {
  const std::size_t least = std::max<std::size_t>(2 * even_length, 128);
  const std::size_t eighth = std::bit_ceil(least) / 8;
  return eighth * (least <= 5 * eighth ? 5 : least <= 6 * eighth ? 6 : 8);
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

/// Four arrays, in one allocation that is not cleared.
class SamplerMemory {
 public:
  /// The padding holds the end of `BandPair::spectrum`. It also puts the arrays, whose sizes are
  /// multiples of large powers of 2, in different sets of the cache.
  explicit SamplerMemory(std::size_t circle)
      : size_(circle + 136), memory_(std::make_unique_for_overwrite<double[]>(4 * size_ + 8)) {}

  [[nodiscard]] std::span<double> array(std::size_t index) const {
    const std::size_t past_line = reinterpret_cast<std::uintptr_t>(memory_.get()) % 64;
    return {memory_.get() + (64 - past_line) / sizeof(double) + index * size_, size_};
  }

 private:
  std::size_t size_;
  std::unique_ptr<double[]> memory_;  // NOLINT(*-avoid-c-arrays)
};

/// From S[2k] + i S[2k + 1] to the order of `BandPair::spectrum`. S[M + h] is S[M - h].
void pair_ends(const simd::ComplexSpan& packed, std::size_t n, std::span<double> pairs) {
  for (std::size_t k = 0; k < n / 2 + simd::band_width; ++k) {
    pairs[4 * k] = packed.real[k];
    pairs[4 * k + 1] = packed.real[n + k];
    pairs[4 * k + 2] = packed.imaginary[k];
    pairs[4 * k + 3] = packed.imaginary[n + k];
  }
}

}  // namespace

StationarySampler::StationarySampler(std::size_t length)
    : length_(length),
      even_length_(length + length % 2),
      circle_(circle_for(even_length_)),
      spectrum_fft_(circle_),
      row_fft_(circle_ / 2) {
  constexpr double pi = std::numbers::pi;
  const auto m = static_cast<double>(circle_);
  const auto l = static_cast<double>(even_length_);
  // The nearest alias then weighs exp(-18.4) = 1e-8, and the first lag left out exp(-37) = 1e-16.
  const double variance = m * (m - l) / 36.8;
  const auto last_lag = static_cast<std::size_t>(std::sqrt(148 * variance));
  lag_window_ = gaussian(-1 / (4 * variance), 0, last_lag + 1);

  const std::vector<double> decay = gaussian(-variance * (pi / m) * (pi / m), 0, band_.size());
  for (std::size_t j = 0; j < band_.size(); ++j) band_[j] = std::sqrt(pi * variance) * decay[j];

  const auto circle = static_cast<std::int64_t>(circle_);
  half_turn_ = simd::phases(0, 1, 2 * circle, circle_);
  row_phases_ = simd::phases(1 - static_cast<std::int64_t>(even_length_), 2, 4 * circle, length_);
  const std::vector<double> growth = gaussian(1 / (2 * variance), (1 - l) / 2, length_);
  for (std::size_t i = 0; i < length_; ++i) {
    const double factor = growth[i] * (std::numbers::sqrt2 / m);
    row_phases_.cos[i] *= factor;
    row_phases_.sin[i] *= factor;
  }
}

std::vector<double> StationarySampler::draw(std::span<double> lags, Draws& draws) const {
  const std::size_t n = circle_ / 2;
  // Rounding leaves a smooth kernel's matrices slightly indefinite, and more so in a long row.
  const double least_floor = 1e-11 * std::max(1.0, static_cast<double>(even_length_) / 4096);
  const double first_floor = static_cast<double>(circle_) * least_floor * lags[0];

  const SamplerMemory memory(circle_);
  simd::ComplexSpan data{memory.array(0), memory.array(1)};
  simd::ComplexSpan spare{memory.array(2), memory.array(3)};
  wrap_lags(lags, data);
  spectrum_fft_.transform(data, spare);
  pair_ends(data, n, spare.real);

  simd::BandPair matrices{band_, spare.real, first_floor};
  const std::span<double> z = data.imaginary.first(circle_);
  const std::span<double> a = data.real.first(n);
  const std::span<double> b = data.real.last(n);
  draws.normal(1, z);
  for (int retries = 0; !simd::band_cholesky_times(matrices, z, a, b); ++retries) {
    check_retries(retries);
    matrices.floor *= 10;
  }

  pack(a, b, spare);
  row_fft_.transform(spare, data);
  return unwindow(spare);
}

/// Windows the lags and wraps them modulo 2M. S is real, so its even and odd values can be the real
/// and imaginary parts of one transform of size M, whose input this writes.
void StationarySampler::wrap_lags(std::span<double> lags, const simd::ComplexSpan& out) const {
  const std::size_t m = circle_;
  // The lags end between M and 2M.
  const std::size_t first_wrapped = 2 * m + 1 - lags.size();
  for (std::size_t d = 0; d < first_wrapped; ++d) lags[d] *= lag_window_[d];
  for (std::size_t d = first_wrapped; d < m; ++d) {
    lags[d] = lags[d] * lag_window_[d] + lags[2 * m - d] * lag_window_[2 * m - d];
  }
  lags[m] *= 2 * lag_window_[m];
  for (std::size_t d = 0; d < m; ++d) {
    const double sum = lags[d] + lags[m - d];
    const double difference = lags[d] - lags[m - d];
    const double cos = half_turn_.cos[d];
    out.real[d] = sum - difference * half_turn_.sin[d];
    out.imaginary[d] = difference * cos;
  }
}

/// Only the real part of the sum of (a[k] - i b[k]) exp(i w[k] t) is wanted. So an odd k can go by
/// its mirror image M - 1 - k, which is even, and a transform of size M / 2 is enough.
void StationarySampler::pack(std::span<const double> a, std::span<const double> b,
                             const simd::ComplexSpan& out) const {
  // The turn is for the half step by which t misses the whole numbers.
  const auto put = [&](std::size_t k, double real, double imaginary) {
    const double cos = half_turn_.cos[k];
    const double sin = half_turn_.sin[k];
    out.real[k / 2] = real * cos - imaginary * sin;
    out.imaginary[k / 2] = real * sin + imaginary * cos;
  };
  for (std::size_t k = 0; k < a.size(); k += 2) {
    put(k, a[k], -b[k]);
    put(circle_ - 2 - k, -a[k + 1], -b[k + 1]);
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
