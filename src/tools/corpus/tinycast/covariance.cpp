#include "tools/corpus/tinycast/covariance.hpp"

#include <algorithm>

#include "simd/schur.hpp"
#include "tools/corpus/tinycast/panel_cholesky.hpp"

namespace shardwise::corpus {

bool is_ill_conditioned(std::span<const Term> terms) {
  double largest = 0;  // It is at t = t' = 1.
  for (const Term& term : terms) largest += term.at(0);
  return largest > 5000;
}

Covariance::Covariance(std::span<const Term> terms, std::size_t length, double jitter)
    : lags_(terms.size(), std::vector<double>(length)),
      times_(length, 1.0),
      jitter_(jitter),
      is_ill_conditioned_(is_ill_conditioned(terms)) {
  for (std::size_t m = 0; m < terms.size(); ++m) {
    for (std::size_t lag = 0; lag < length; ++lag) lags_[m][lag] = terms[m].at(lag);
  }
  const double step = 1 / static_cast<double>(length - 1);
  for (std::size_t i = 0; i + 1 < length; ++i) times_[i] = static_cast<double>(i) * step;
}

void Covariance::fill_column(std::size_t column, std::span<double> out) const {
  const std::span<const double> times = std::span(times_).subspan(column);
  const double time = times[0];
  // Horner's rule in t t'.
  const double* higher = lags_.back().data();
  if (lags_.size() == 1) std::copy_n(higher, out.size(), out.data());
  for (std::size_t m = lags_.size() - 1; m-- > 0; higher = out.data()) {
    const double* lags = lags_[m].data();
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = higher[i] * (time * times[i]) + lags[i];
  }
  out[0] += jitter_;
}

bool Covariance::cholesky_times(std::span<const double> z, std::span<double> x,
                                const Task& task) const {
  if (lags_.size() == 1) {
    std::vector<double> column(z.size());
    fill_column(0, column);
    if (simd::toeplitz_cholesky_times(column, z, x)) return true;
  }
  const ColumnFiller fill = [this](std::size_t column, std::span<double> out) {
    fill_column(column, out);
  };
  return (!is_ill_conditioned_ && panel_cholesky_times(fill, z, x, Compression::on, task)) ||
         panel_cholesky_times(fill, z, x, Compression::off, task);
}

}  // namespace shardwise::corpus
