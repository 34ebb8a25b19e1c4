#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <span>
#include <stdexcept>
#include <vector>

#include "simd/elementary.hpp"
#include "tools/corpus/synth/draws.hpp"
#include "tools/corpus/synth/gp.hpp"

// A gp row is A z for some matrix A, whose columns unit vectors reveal. Its covariance is A A'.

namespace shardwise::corpus {

/// Normal draws that are all 0, but for a 1 at one place in the sequence.
class UnitVector final : public Draws {
 public:
  explicit UnitVector(int place) : before_one_(place) {}
  [[nodiscard]] bool was_reached() const { return before_one_ < 0; }

  void normal(double scale, std::span<double> out) override {
    for (double& value : out) value = before_one_-- == 0 ? scale : 0;
  }
  double uniform(double, double) override { unexpected(); }
  std::uint64_t integer(std::uint64_t, std::uint64_t) override { unexpected(); }
  std::vector<std::uint64_t> choose(std::uint64_t, std::uint64_t) override { unexpected(); }
  void laplace(double, std::span<double>) override { unexpected(); }
  void exp(std::span<double> values) const override { simd::exp(values); }
  void log(std::span<double> values) const override { simd::log(values); }
  void sin(std::span<double> values) const override { simd::sin(values); }

 private:
  [[noreturn]] static void unexpected() { throw std::logic_error("only normals are expected"); }
  int before_one_;
};

inline double covariance_at(const Kernel& kernel, int length, double t, double other) {
  const double d = std::abs(t - other);
  const double p = kernel.parameter;
  const double r = std::sqrt(kernel.kind == KernelKind::matern32 ? 3 : 5) * d / p;
  switch (kernel.kind) {
    case KernelKind::constant:
      return p;
    case KernelKind::white:
      return d == 0 ? p : 0;
    case KernelKind::linear:
      return p * p + t * other;
    case KernelKind::rbf:
      return std::exp(-d * d / (2 * p * p));
    case KernelKind::rational_quadratic:
      return std::pow(1 + d * d / (2 * p), -p);
    case KernelKind::matern12:
      return std::exp(-d / p);
    case KernelKind::matern32:
      return (1 + r) * std::exp(-r);
    case KernelKind::matern52:
      return (1 + r + r * r / 3) * std::exp(-r);
    case KernelKind::periodic:
      break;
  }
  return std::exp(-2 * std::pow(std::sin(std::numbers::pi * d / (p / length)), 2));
}

/// From the formulas in docs/recipes.md, with the C library's functions.
inline double dense_covariance(const Composition& composition, const GpParameters& gp, int length,
                               int i, int j) {
  const auto kernel = [&](std::size_t at) {
    return covariance_at(gp.bank[composition.kernels[at]], length, i / (length - 1.0),
                         j / (length - 1.0));
  };
  double value = kernel(0);
  for (std::size_t at = 1; at < composition.kernels.size(); ++at) {
    const bool adds = composition.operations[at - 1] == Operation::sum;
    value = adds ? value + kernel(at) : value * kernel(at);
  }
  return value + (i == j ? gp.jitter : 0);
}

}  // namespace shardwise::corpus
