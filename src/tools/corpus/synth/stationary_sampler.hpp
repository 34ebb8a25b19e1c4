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

  /// `lags` is the kernel at lags of 0, 1, 2 and so on. This makes one call of
  /// `draws.normal`. It throws if only a floor that drowns the kernel would make it a covariance.
  [[nodiscard]] std::vector<double> draw(std::span<const double> lags, Draws& draws) const;

 private:
  /// S[1] and S[M - 1]
  struct OddEnds {
    double top;
    double bottom;
  };

  [[nodiscard]] OddEnds wrap_lags(std::span<const double> lags, const simd::ComplexSpan& out) const;
  void unpack_spectrum(const simd::ComplexSpan& sums, OddEnds odd, std::span<double> pairs) const;
  void pack_coefficients(std::span<const double> a, std::span<const double> b,
                         const simd::ComplexSpan& out) const;
  [[nodiscard]] std::vector<double> unwindow(const simd::ComplexSpan& sums) const;

  std::size_t length_;
  /// L, the length rounded up to an even number.
  std::size_t even_length_;
  /// M
  std::size_t circle_;
  std::vector<double> lag_window_;
  std::array<double, simd::band_width> band_{};
  /// Of pi d / M, for d up to a little past M / 2.
  simd::Phases half_turn_;
  /// Of pi t / M, each times sqrt(2) / M and divided by the window.
  simd::Phases row_phases_;
  /// Of size M / 2.
  simd::Fft fft_;
};

}  // namespace shardwise::corpus
