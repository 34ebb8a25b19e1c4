#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace shardwise::corpus {

/// Where a family gets its random numbers and its elementary functions. With NumPy's stream and the
/// C library it reproduces TinyCast; with Philox and our own functions, the same bits everywhere.
class Draws {
 public:
  Draws() = default;
  Draws(const Draws&) = delete;
  Draws& operator=(const Draws&) = delete;
  virtual ~Draws() = default;

  /// low + (high - low) * a draw from [0, 1)
  virtual double uniform(double low, double high) = 0;
  /// From `low` up to but not including `high`.
  virtual std::uint64_t integer(std::uint64_t low, std::uint64_t high) = 0;
  /// `count` different numbers below `limit`, in random order.
  virtual std::vector<std::uint64_t> choose(std::uint64_t limit, std::uint64_t count) = 0;
  /// These two fill `out` with draws of location 0 and the given scale.
  virtual void normal(double scale, std::span<double> out) = 0;
  virtual void laplace(double scale, std::span<double> out) = 0;

  /// These three work in place.
  virtual void exp(std::span<double> values) const = 0;
  virtual void log(std::span<double> values) const = 0;
  virtual void sin(std::span<double> values) const = 0;
};

}  // namespace shardwise::corpus
