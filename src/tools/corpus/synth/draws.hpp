#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "random/philox.hpp"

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

/// What a row's draws are for. In version 1, the first three are the values of `Family`. In version
/// 2, each family has a seed of its own, and two purposes.
enum class Purpose : std::uint8_t { gp, spikes, tsi, scale_factor, family = 0, stages = 1 };

/// The draws of one row of a frozen recipe. The key is the seed, and the counter is
///
///   word 0: purpose (top 2 bits), stream (10 bits), block (20 bits)
///   word 1: shard
///   words 2 and 3: row
///
/// so no two draws share their bits. Stream 0 serves single draws, 64 bits each, in turn. Every
/// call of `normal` or `laplace` takes the next whole stream.
class PhiloxDraws final : public Draws {
 public:
  PhiloxDraws(std::uint64_t seed, std::uint32_t shard, std::uint64_t row, Purpose purpose);

  double uniform(double low, double high) override;
  std::uint64_t integer(std::uint64_t low, std::uint64_t high) override;
  std::vector<std::uint64_t> choose(std::uint64_t limit, std::uint64_t count) override;
  void normal(double scale, std::span<double> out) override;
  void laplace(double scale, std::span<double> out) override;

  void exp(std::span<double> values) const override;
  void log(std::span<double> values) const override;
  void sin(std::span<double> values) const override;

 private:
  std::uint64_t next_bits();
  PhiloxStream next_stream(std::uint64_t draws);

  PhiloxStream origin_;
  std::uint32_t singles_drawn_ = 0;
  std::uint32_t last_stream_ = 0;
};

}  // namespace shardwise::corpus
