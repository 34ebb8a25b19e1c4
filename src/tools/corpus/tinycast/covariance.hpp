#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/task.hpp"
#include "tools/corpus/synth/composition.hpp"

namespace shardwise::corpus {

/// Whether the K of these terms has an entry so large that the jitter nears its rounding errors.
bool is_ill_conditioned(std::span<const Term> terms);

/// K = sum over m of (t t')^m S_m(|t - t'|), plus the jitter on its diagonal. It is never stored.
class Covariance {
 public:
  Covariance(std::span<const Term> terms, std::size_t length, double jitter);

  /// x = chol(K) z, by the fastest method that succeeds. False if none does. The "default" recipe
  /// draws its terms apart; here z is given, so the whole of K must be factorised.
  [[nodiscard]] bool cholesky_times(std::span<const double> z, std::span<double> x,
                                    const Task& task = {}) const;

  /// From the diagonal down.
  void fill_column(std::size_t column, std::span<double> out) const;

 private:
  std::vector<std::vector<double>> lags_;  ///< S_m, by m.
  std::vector<double> times_;
  double jitter_;
  bool is_ill_conditioned_;
};

}  // namespace shardwise::corpus
