#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "tools/corpus/synth/families/row.hpp"

// What several families are made of. docs/recipes.md defines each, under [shared].

namespace shardwise::corpus {

/// The keys of [shared].
std::vector<Setting> shared_settings();

std::size_t draw_period(const Row& row);
/// A longer one that is a multiple of `period`, if the recipe has any.
std::optional<std::size_t> draw_multiple(const Row& row, std::size_t period);
/// One season's values, or as many as the row has, with a deviation of `size`.
std::vector<double> draw_shape(const Row& row, std::size_t period, double size);

/// Adds `shape` again and again.
void add_repeated(std::span<const double> shape, std::span<double> out);

/// Normal, or in some rows with heavier tails.
void draw_noise(const Row& row, std::span<double> out);
/// Adds `size` times a normal draw that is made again now and then.
void add_drift(const Row& row, double size, std::span<double> out);
/// The share of a walk that is left after one step.
double draw_leak(const Row& row);
/// x[t] += factor x[t - 1], in order.
void carry_forward(double factor, std::span<double> series);

/// A slow AR(1) of variance 1. It sums many steps, so uniform ones do as well as normal ones.
class Wander {
 public:
  /// It forgets `speed` of itself at each step.
  Wander(const Row& row, double speed);

  double next() { return value_ = kept_ * value_ + width_ * (steps_.uniform() - 0.5); }

 private:
  QuickDraws steps_;
  double value_;
  double kept_;
  double width_;
};

/// To a mean of 0 and a deviation of 1. Equal values become 0.
void standardise(std::span<double> series);
/// exp(rate z), for the standardised values z. The exponent stays within `limit` of 0.
void exponentiate(const Row& row, double rate, double limit, std::span<double> series);
/// With the chance "multiplicative_probability", exponentiates the row.
void maybe_multiplicative(const Row& row);

}  // namespace shardwise::corpus
