#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "simd/band_cholesky.hpp"
#include "simd/fft.hpp"
#include "tools/corpus/synth/draws.hpp"

namespace shardwise::corpus {

/// Draws rows of one length from any stationary Gaussian process, in O(L log L) time. Their
/// covariance is the kernel's to about 2e-8 of the variance. Frozen bytes depend on every rounding.
class StationarySampler {
 public:
  explicit StationarySampler(std::size_t length);

  /// How many lags of a kernel it needs. They reach past the row's end.
  [[nodiscard]] std::size_t lag_count() const { return lag_window_.size(); }

  /// `lags` is the kernel at lags of 0, 1, 2 and so on, and is overwritten. This makes one call of
  /// `draws.normal`. It throws if only a floor that drowns the kernel would make it a covariance.
  [[nodiscard]] std::vector<double> draw(std::span<double> lags, Draws& draws) const;

 private:
  void wrap_lags(std::span<double> lags, const simd::ComplexSpan& out) const;
  void pack(std::span<const double> a, std::span<const double> b,
            const simd::ComplexSpan& out) const;
  [[nodiscard]] std::vector<double> unwindow(const simd::ComplexSpan& sums) const;

  std::size_t length_;
  /// L, the length rounded up to an even number.
  std::size_t even_length_;
  /// M
  std::size_t circle_;
  std::vector<double> lag_window_;
  std::array<double, simd::band_width> band_{};
  /// Of pi d / M, for d below M.
  simd::Phases half_turn_;
  /// Of pi t / M, each times sqrt(2) / M and divided by the window.
  simd::Phases row_phases_;
  simd::Fft spectrum_fft_;
  simd::Fft row_fft_;
};

}  // namespace shardwise::corpus
